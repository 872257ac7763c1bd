//! Reading weights that other programs have saved.

use super::*;

const FILES: [&[u8]; 3] = [
    include_bytes!("../../fixtures/checkpoint.pt"),
    include_bytes!("../../fixtures/legacy.pt"),
    include_bytes!("../../fixtures/module.pt"),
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
