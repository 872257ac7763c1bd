//! Reading files of pairs and of questions, and the errors for bad ones.

use std::path::Path;

use super::*;

const BY_NAME: Columns = Columns::Preferred(&[]);

/// Runs `read` on a file named `f` with these bytes, and leaves its folder out of any message.
fn with_file<T>(
    bytes: impl AsRef<[u8]>,
    read: impl Fn(&Path) -> Result<T, Error>,
) -> Result<T, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("f");
    std::fs::write(&path, bytes).unwrap();
    read(&path).map_err(|error| error.to_string().replace(path.to_str().unwrap(), "f"))
}

/// Each pair as `id|left|right|label`.
fn pairs(bytes: impl AsRef<[u8]>, columns: Columns, labelled: bool) -> Result<Vec<String>, String> {
    let show = |pair: Pair| {
        let label = pair
            .label
            .map_or("-", |label| if label { "1" } else { "0" });
        format!("{}|{}|{}|{label}", pair.id, pair.left, pair.right)
    };
    with_file(bytes, |path| {
        PairReader::open(path, columns, labelled)?
            .map(|pair| pair.map(show))
            .collect()
    })
}

/// Each question as `id|text`.
fn questions(text: &str, column: Option<&str>) -> Result<Vec<String>, String> {
    let questions = with_file(text, |path| read_questions(path, column))?;
    Ok(questions
        .iter()
        .map(|question| format!("{}|{}", question.id, question.text))
        .collect())
}

fn names(list: &str) -> Vec<String> {
    list.split(',').map(String::from).collect()
}

#[test]
fn every_layout_gives_the_same_pairs() {
    let forms: [&[u8]; 8] = [
        b"\"id\",\"qid1\",\"qid2\",\"question1\",\"question2\",\"is_duplicate\"\n\"7\",\"1\",\"2\",\"Tea?\",\"Caf\xC3\xA9?\",\"1\"\n",
        b"id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n7\t1\t2\tTea?\tCaf\xC3\xA9?\t1\n",
        b"Pairs of May\r\n\r\nLabel;Sentence 2;Sentence 1;Pair ID\r\n1,0;Caf\xE9?;Tea?;7\r\n;;;\r\n",
        b",text_a,text_b,label\n7,Tea?,Caf\xC3\xA9?,True",
        b"test_id|q1|q2|duplicate\r7|Tea?|Caf\xC3\xA9?|yes\r",
        b"\n{\"idx\": 7, \"text1\": \" Tea? \", \"text2\": \"Caf\\u00e9?\", \"label\": true}\n\n",
        b"\xEF\xBB\xBF{\"Label\":1.0,\"Right\":\"Caf\xC3\xA9?\",\"Left\":\"Tea?\",\"ID\":\"7\",\"tags\":[]}",
        b"{\"id\":7,\"q1\":\"Tea?\",\"q2\":\"Caf\xE9?\",\"label\":\"Duplicate\"}\r\n",
    ];
    for bytes in forms {
        assert_eq!(pairs(bytes, BY_NAME, true).unwrap(), ["7|Tea?|Café?|1"]);
    }
}

#[test]
fn a_quoted_question_is_one_record_and_lines_stay_true() {
    let text = "qid1,question1,question2\n8,\"Is \"\"a\"\",\nor b?\",c\n9,d,e\n";
    assert_eq!(
        pairs(text, BY_NAME, false).unwrap(),
        ["0|Is \"a\",\nor b?|c|-", "1|d|e|-"]
    );
    let lines = |path: &Path| {
        PairReader::open(path, BY_NAME, false)?
            .map(|pair| Ok(pair?.line))
            .collect()
    };
    assert_eq!(with_file(text, lines), Ok(vec![2, 4]));
}

#[test]
fn a_tab_separated_file_with_stray_quotes_has_a_record_on_every_line() {
    let text = "\u{FEFF}id\tq1\tq2\tlabel\n1\t\"Why\tso\t0\n2\ta 5\"\tnail\t1\n";
    assert_eq!(
        pairs(text, BY_NAME, true).unwrap(),
        ["1|\"Why|so|0", "2|a 5\"|nail|1"]
    );
}

#[test]
fn odd_questions_keep_their_rows_and_their_text() {
    let long = ["word"; 300].join(" ");
    let odd = [
        "",
        "n/a",
        "???",
        "यह क्या है?",
        &long,
        "<script>",
        "=1+1",
        "NaN",
    ];
    let (mut table, mut json, mut expected) = ("id,q1,q2\n".to_owned(), String::new(), Vec::new());
    for (id, text) in odd.iter().enumerate() {
        table += &format!("{id},{text},{text}\n");
        json += &format!("{{\"q1\":\"{text}\",\"q2\":\"{text}\"}}\n");
        expected.push(format!("{id}|{text}|{text}|-"));
    }
    for text in [table, json] {
        assert_eq!(pairs(&text, BY_NAME, false).unwrap(), expected);
        assert_eq!(questions(&text, Some("q2")).unwrap().len(), odd.len());
    }
}

#[test]
fn labels_are_known_missing_or_an_error() {
    let read = |label| pairs(format!("q1;q2;label\na;b;{label}\n"), BY_NAME, true);
    for (labels, shown) in [
        (["1", "1.00", "TRUE", "Yes", "duplicate"], "1"),
        (["0", "0,0", "No", "not_duplicate", "Non-Duplicate"], "0"),
        (
            ["1E+00", "1.000000000000000000e+00", "1,00E+00", "+1", "1."],
            "1",
        ),
        (["0E+00", "0.000e+00", "-0.0", ".0", "00"], "0"),
        (["", "NA", "n/a", "NaN", "null"], "-"),
    ] {
        for label in labels {
            assert_eq!(read(label).unwrap(), [format!("0|a|b|{shown}")], "{label}");
        }
    }
    for label in [
        "2", "-1", "0.5", "10", "1E+01", "inf", "maybe", "not", "<script>", "=1+1",
    ] {
        let start =
            format!("f, line 2: {label:?} in column \"label\" is not a label; write 1 or 0");
        assert!(read(label).unwrap_err().starts_with(&start), "{label}");
    }
    assert_eq!(
        pairs("q1,q2,label\na,b,maybe", BY_NAME, false).unwrap(),
        ["0|a|b|-"]
    );
}

#[test]
fn given_columns_must_exist_and_preferred_ones_need_not() {
    let text = "q1,q2,label,old,new,same thing\na,b,0,c,d,1\n";
    let read = |columns| pairs(text, columns, true);
    let [own, two, absent] = ["New,old,same_thing", "old,new", "old,newer,verdict"].map(names);
    assert_eq!(read(Columns::Given(&own)).unwrap(), ["0|d|c|1"]);
    assert_eq!(read(Columns::Preferred(&own)).unwrap(), ["0|d|c|1"]);
    assert_eq!(read(Columns::Given(&two)).unwrap(), ["0|c|d|0"]);
    assert_eq!(read(Columns::Preferred(&absent)).unwrap(), ["0|a|b|0"]);
    assert!(
        read(Columns::Given(&absent))
            .unwrap_err()
            .contains("no column is named \"newer\"")
    );
    assert_eq!(
        pairs("old,new\na,b", Columns::Given(&own), false).unwrap(),
        ["0|b|a|-"]
    );
    for wrong in ["old", "old,OLD", "old,new,new", "q1,q2,label,old"] {
        let message = pairs(text, Columns::Given(&names(wrong)), true).unwrap_err();
        assert!(message.starts_with("`text.columns` takes"), "{message}");
    }
}

#[test]
fn json_gaps_are_empty_cells() {
    let text = r#"{"q1": null, "q2": 42}
        {"q1": "\"NaN\\", "q2": NaN, "label": 0}"#;
    assert_eq!(
        pairs(text, BY_NAME, true).unwrap(),
        ["0||42|-", "1|\"NaN\\||0"]
    );
}

#[test]
fn faults_name_file_line_and_cure() {
    let good = r#"{"q1":"a","q2":"b","label":1}"#;
    for (text, start, part) in [
        ("", "f: the file is empty", ""),
        (
            &format!("// May\n{good}"),
            "f, line 1: found no object",
            "JSON Lines",
        ),
        (
            "old,new\na,b\n",
            "f, line 1: found no pair",
            "\"old\", \"new\"; give `text.columns = LEFT,RIGHT,LABEL`",
        ),
        (
            "test_id,q1,q2\n0,a,b\n",
            "f, line 1: found no label",
            "`text.columns",
        ),
        (
            "q1,q2,label\na,b,1\nc,d, e,0\n",
            "f, line 3: the header",
            "quote",
        ),
        (
            &format!("[{good}]"),
            "f, line 1: found an array",
            "JSON Lines",
        ),
        (
            &format!("{good}\n\n{{\"q1\":"),
            "f, line 3: EOF",
            "at column 6",
        ),
        (
            &format!("{good}\n{{\"q1\":\"a\"}}"),
            "f, line 2: the field \"q2\" is missing",
            "null",
        ),
        (
            &good.replace("\"b\"", "[]"),
            "f, line 1: the field \"q2\" is an array",
            "",
        ),
    ] {
        let message = pairs(text, BY_NAME, true).unwrap_err();
        assert!(
            message.starts_with(start) && message.contains(part),
            "{message}"
        );
    }
}

#[test]
fn a_plain_list_keeps_every_line() {
    for text in [
        "Why?",
        "Help",
        "\"Why, though\nIs a 5\" nail \"long\"?\n\"Quoted\"",
        "Hello, how are you\nWell, what now\nSo, why not",
        "Subject, object and verb\nWhat is a noun",
        "Which is first, title, subject, or body?\nOne, two, three, four?\nA, b, c, d?",
        "Is it 1,000?\nIs it 2,000?\nIs it 3,000?",
        "Why?\ntext\nHow?",
        "Why?\ntext,title,body\nHow?",
        "Left, right, or centre\nWhy",
        "very, very, very slow\nWhy",
        "{a, b} or [a, b]?\n{\"a\": 1}",
        "[urgent] printer\n???\nn/a",
    ] {
        let expected: Vec<_> = (1..)
            .zip(text.lines())
            .map(|(id, line)| format!("{id}|{line}"))
            .collect();
        assert_eq!(questions(text, None), Ok(expected));
    }
    assert_eq!(
        questions("\u{FEFF}\r\n a \r\n\t\r\nb", None).unwrap(),
        ["2|a", "4|b"]
    );
}

#[test]
fn a_table_of_questions_has_its_own_ids_or_its_lines() {
    for text in [
        "id,question\n2,\"Tea, then?\"\n3,Why?\n",
        "Question\nTea, then?\nWhy?\n",
        "text\n\"Tea, then?\"\nWhy?\n",
        "Open tickets\n\nTicket ID; Body; Subject\n2; x; Tea, then?\n3; y; Why?\n",
        "title,Solved?\n\"Tea, then?\",no\nWhy?,no\n",
        "\n{\"text\":\"Tea, then?\"}\n{\"text\":\"Why?\"}\n",
    ] {
        assert_eq!(
            questions(text, None).unwrap(),
            ["2|Tea, then?", "3|Why?"],
            "{text:?}"
        );
    }
    assert_eq!(
        questions("key,title,gripe\nA-1,a,b", Some("Gripe")).unwrap(),
        ["A-1|b"]
    );
}

#[test]
fn a_faulty_table_is_not_taken_for_a_list() {
    for (text, column, part) in [
        (
            "who,gripe\nann,a\nbob,b\n",
            None,
            "among \"who\", \"gripe\"; name one with `questions.column`",
        ),
        (
            "id,question\n1,Tea, then?\n2,Why?\n",
            None,
            "f, line 2: the header",
        ),
        ("id,text,text\n1,a,b\n", None, "two columns"),
        ("Why?\nHow?\n", Some("text"), "no column is named \"text\""),
        ("id,question\n", None, "f: the file has no questions"),
        ("\n \n", None, "f: the file has no questions"),
    ] {
        let message = questions(text, column).unwrap_err();
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_table_without_a_header_is_told_so() {
    for text in [
        "1\tIs tea hot?\tIs tea warm?\n0\tWhy, then?\tWho?\n",
        "Is tea hot?\tIs tea warm?\nWhy?\tWho?\n",
        "Is tea hot?;Is tea warm?\nWhy?;Who?\n",
        "0,1,2,Is tea hot?,Who?,0\n1,3,4,Why?,How come?,1\n",
        "17,Is tea hot?\n18,Why?\n",
    ] {
        for read in [questions(text, None), pairs(text, BY_NAME, true)] {
            let message = read.unwrap_err();
            assert!(
                message.starts_with("f, line 1") && message.contains("header is missing"),
                "{message}"
            );
        }
    }
}

#[test]
fn a_pair_file_gives_each_question_once() {
    let text = "id,qid1,qid2,question1,question2\n0,11,12,a,b\n1,13,11,c,a\n";
    assert_eq!(questions(text, None).unwrap(), ["11|a", "12|b", "13|c"]);
    assert_eq!(
        questions("q1,q2\na,b\nc,a\n", None).unwrap(),
        ["1|a", "2|b", "3|c"]
    );
}

#[test]
fn a_file_with_any_byte_cut_or_changed_is_read_or_named() {
    for text in [
        "id,q1,q2,label\n1,\"é\",b,1\n",
        "{\"q1\":\"é\\\"\",\"q2\":NaN,\"y\":1}\n",
    ] {
        for offset in 0..text.len() {
            let (before, after) = (&text.as_bytes()[..offset], &text.as_bytes()[offset + 1..]);
            let changed = b"\"\n\t,\\\0\xFF".map(|byte| [before, &[byte], after].concat());
            for bytes in changed.iter().map(Vec::as_slice).chain([before]) {
                let listed = with_file(bytes, |path| read_questions(path, None));
                for message in [pairs(bytes, BY_NAME, true).err(), listed.err()]
                    .iter()
                    .flatten()
                {
                    assert!(
                        message.starts_with("f:") || message.starts_with("f, line"),
                        "{message}"
                    );
                }
            }
        }
    }
}
