//! Every parser, with small files that it reads.

use std::error::Error;
use std::path::Path;

use refrain_audio::{
    Audio, Extractor, FeatureConfig, Frames, Listing, Reading, kaldi, measure_all,
};
use refrain_data::{Array, Lines, Table, TableReader};
use refrain_decode::LanguageModel;
use refrain_text::files::{Columns, PairReader, read_questions};
use refrain_text::{Normalizer, Vectors};

type Outcome = Result<(), Box<dyn Error>>;

pub struct Parser {
    /// The name of its file.
    pub name: &'static str,
    pub samples: &'static [&'static [u8]],
    pub read: fn(&Path) -> Outcome,
}

macro_rules! fixtures {
    ($folder:literal: $($name:literal),*) => {
        &[$(include_bytes!(concat!("../../", $folder, "/", $name))),*]
    };
}

pub const PARSERS: &[Parser] = &[
    Parser {
        name: "table.csv",
        samples: &[
            b"Title\n\ntime,value,note\n2021-06-30 15:00,1.5,\"a, \"\"b\"\"\n c\"\n2021-07-01T15:00+02:00,NA,\n",
            b"sep=;\r\ntime;value\r\n30.6.21 3:00 PM;1.234,5\r\n1.7.21 4:00 AM;-2e3\r\n",
            b"time\tvalue\tnote\n30 Jun 2021\t1 234\t5\" tall\n1 Jul 2021\t7\tcaf\xE9\n",
            b"\xFF\xFEt\0i\0m\0e\0,\0v\0a\0l\0u\0e\0\n\x001\0,\x002\0\n\0",
        ],
        read: table,
    },
    Parser { name: "table.parquet", samples: fixtures!("tests/fixtures/tables": "field.parquet", "kinds.parquet"), read: table },
    Parser { name: "table.xlsx", samples: fixtures!("tests/fixtures/tables": "field.xlsx", "merged.xlsx"), read: table },
    Parser { name: "table.nc", samples: fixtures!("tests/fixtures/tables": "field.nc", "classic.nc", "layers.nc"), read: table },
    Parser {
        name: "table.ts",
        samples: &[b"# A note\n@classLabel true a b\n@data\n1,2,?:3,4,5:a\n1.5:2:b\n"],
        read: |path| Ok(Table::read(path, &[]).map(drop)?),
    },
    Parser {
        name: "array.npy",
        samples: &[
            b"\x93NUMPY\x01\0\x3A\0{'descr': '<i2', 'fortran_order': True, 'shape': (2, 2), }abcdefgh",
            b"\x93NUMPY\x02\0\x39\0\0\0{'descr': '>f4', 'fortran_order': False, 'shape': (2,), }abcdefgh",
        ],
        read: |path| {
            for array in Array::open(path, &["x"])? {
                array.read(0..array.shape().iter().product(), &mut Vec::new())?;
            }
            Ok(())
        },
    },
    Parser {
        name: "audio.wav",
        samples: fixtures!("crates/audio/tests/fixtures": "chord.wav", "chord-rf64.wav", "chord-24-bit-extensible.wav", "chord-mu-law.wav", "chord.flac", "chord.mp3"),
        read: |path| Ok(Audio::read(path).map(drop)?),
    },
    Parser {
        name: "container.ogg",
        samples: fixtures!("crates/audio/tests/fixtures": "chord.ogg", "chord.opus", "chord.webm", "chord.m4a", "chord-alac.m4a", "chord.aac", "chord.aiff", "chord.sph"),
        read: |path| Ok(Audio::read(path).map(drop)?),
    },
    Parser {
        name: "stream.wav",
        samples: fixtures!("crates/audio/tests/fixtures": "chord-8-bit.wav", "chord.flac", "chord.webm"),
        read: |path| {
            let extractor = Extractor::new(&FeatureConfig::default())?;
            let mut frames = Frames::live("stream.wav", std::fs::File::open(path)?, 16_000, &extractor)?;
            Ok(frames.try_for_each(|features| features.map(drop))?)
        },
    },
    Parser {
        name: "manifest.csv",
        samples: &[
            b"path,text,offset,duration,speaker\na.wav,one two,0.5,1.25,ann\nb\\c.wav,,0,2,4\n",
            b"{\"audio_filepath\": \"a.wav\", \"text\": \"caf\\u00e9\", \"offset\": 1.5, \"duration\": 2}\n",
        ],
        read: listing,
    },
    Parser { name: "wav.scp", samples: &[b"a a.wav\nb sox b.sph -t wav - |\n"], read: listing },
    Parser { name: "feats.scp", samples: &[b"a a.ark:2[0:1,1:2]\nb a.ark:40\n"], read: listing },
    Parser {
        name: "matrices.ark",
        samples: fixtures!("crates/audio/tests/fixtures": "matrices.ark"),
        read: |path| {
            let listing = Listing::read(path, Reading::default())?;
            Ok(measure_all(&listing.utterances, || ()).into_iter().try_for_each(|measured| measured.map(drop))?)
        },
    },
    Parser {
        name: "labels.ark",
        samples: &[include_bytes!("../../crates/audio/tests/fixtures/labels.ark"), b"a 1 2 3\r\nb [ 4 4 ]\n"],
        read: |path| Ok(kaldi::read_alignments(path).map(drop)?),
    },
    Parser {
        name: "model.arpa",
        samples: &[b"\\data\\\nngram 1=3\nngram 2=1\n\n\\1-grams:\n-1 <s> -0.5\n-1 </s>\n-0.3 a -0.2\n\n\\2-grams:\n-0.1 <s> a\n\n\\end\\\n"],
        read: |path| {
            let lines = Lines::new(path, std::fs::File::open(path)?).collect::<Result<Vec<_>, _>>()?;
            Ok(LanguageModel::from_arpa(lines).map(drop).map_err(|cause| format!("model.arpa, {cause}"))?)
        },
    },
    Parser {
        name: "vectors.txt",
        samples: &[b"3 2\nthe 0.1 -2e-1\nThe 1 2\nat home\t3 4\r\n"],
        read: |path| Ok(Vectors::read(path, 2, Normalizer::Unicode, |_| true).map(drop)?),
    },
    Parser {
        name: "pairs.csv",
        samples: &[
            b"id,question1,question2,is_duplicate\n0,\"What's 10km, in e-mail?\",Caf\xC3\xA9 \xE2\x80\x9Cn't\xE2\x80\x9D,1\n",
            b"{\"idx\": 0, \"text1\": \"a\", \"text2\": NaN, \"label\": false}\n",
            include_bytes!("../fixtures/tables/pairs.parquet"),
        ],
        read: |path| {
            for pair in PairReader::open(path, Columns::Preferred(&[]), true)? {
                let pair = pair?;
                drop([Normalizer::Unicode.apply(&pair.left), Normalizer::Quora.apply(&pair.right)]);
            }
            Ok(())
        },
    },
    Parser {
        name: "questions.txt",
        samples: &[b"Why, \"then\"?\n\nHow?\n", b"id,question\n1,Why?\n"],
        read: |path| Ok(read_questions(path, None).map(drop)?),
    },
    Parser {
        name: "weights.pt",
        samples: fixtures!("crates/store/fixtures": "checkpoint.pt", "legacy.pt", "module.pt"),
        read: |path| Ok(refrain_store::read_weights(path).map(drop)?),
    },
    Parser {
        name: "model.safetensors",
        samples: fixtures!("tests/fixtures/formats/1": "tagger/model.safetensors"),
        read: |path| Ok(refrain_store::ModelFile::<serde_json::Value>::read(path, "tagger").map(drop)?),
    },
];

fn listing(path: &Path) -> Outcome {
    Ok(Listing::read(path, Reading::default()).map(drop)?)
}

fn table(path: &Path) -> Outcome {
    let count = || {
        let (mut reader, mut rows) = (TableReader::open(path, &["time"])?, 0);
        while reader.next_row()?.is_some() {
            rows += 1;
        }
        Ok::<_, refrain_data::Error>(rows)
    };
    let table = Table::read(path, &["time"]);
    assert_eq!(
        count().ok(),
        table.as_ref().ok().map(Table::len),
        "the two readers differ"
    );
    let table = table?;
    let numbers = table.numbers(table.column(&["value"])?);
    table.times(&[table.column(&["time"])?], None, None)?;
    Ok(numbers.map(drop)?)
}
