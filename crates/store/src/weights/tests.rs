//! Reading weights that other programs have saved.

use super::*;

const FILES: [&[u8]; 5] = [
    include_bytes!("../../fixtures/checkpoint.pt"),
    include_bytes!("../../fixtures/legacy.pt"),
    include_bytes!("../../fixtures/module.pt"),
    include_bytes!("../../fixtures/tuple.pt"),
    include_bytes!("../../fixtures/averaged.pt"),
];

#[test]
fn each_form_gives_the_models_weights() {
    let array = |shape: &[usize], values: &[f32]| Array {
        shape: shape.into(),
        values: values.into(),
    };
    let expected = [
        ("out.bias".into(), array(&[2], &[3.5, 4.0])),
        (
            "out.weight".into(),
            array(&[2, 3], &[0.5, 1.5, 2.5, 1.0, 2.0, 3.0]),
        ),
    ];
    for file in FILES {
        assert_eq!(decode(file), Ok(expected.clone().into()));
    }
}

#[test]
fn a_layer_that_is_named_like_a_wrapper_keeps_its_name() {
    let empty = Array {
        shape: vec![0],
        values: Vec::new(),
    };
    let names = [
        "module.a._orig_mod.bias",
        "module.module.bias",
        "module.z.bias",
    ];
    let weights = Weights::from(names.map(|name| (name.to_owned(), empty.clone())));
    assert_eq!(
        names.map(|name| unwrapped(name, &weights)),
        ["a.bias", "module.bias", "z.bias"]
    );
}

#[test]
fn a_changed_value_fails_its_checksum() {
    let mut file = FILES[0].to_vec();
    let at = file
        .windows(4)
        .position(|value| value == 2.5f32.to_le_bytes());
    file[at.unwrap()] ^= 1;
    assert!(decode(&file).unwrap_err().contains("damaged"));
}

#[test]
fn a_cut_file_is_refused_and_no_changed_byte_panics() {
    for file in FILES {
        for at in 0..file.len() - 1 {
            assert!(decode(&file[..at]).is_err());
            for byte in [0, 0xff, b'h', b'K', b'(', file[at] ^ 1] {
                let mut changed = file.to_vec();
                changed[at] = byte;
                for array in decode(&changed).unwrap_or_default().values() {
                    assert_eq!(array.shape.iter().product::<usize>(), array.values.len());
                }
            }
        }
    }
}

#[test]
fn a_dictionary_that_holds_itself_is_refused_quickly() {
    let header = FILES[1]
        .windows(3)
        .position(|window| window == b".\x80\x02")
        .unwrap()
        + 1;
    let file = [&FILES[1][..header], b"N.N.}q\0(U\x01ah\0U\x01bh\0u.]."].concat();
    assert!(decode(&file).unwrap_err().contains("times its size"));
}
