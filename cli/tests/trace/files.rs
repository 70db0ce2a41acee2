//! Encodings, compression and limits.

use std::io::{self, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use tidegate_cli::trace::{self, Options};

use crate::{read, refusal, times};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn open(path: &Path) -> String {
    format!("{:#}", trace::open(path, &Options::default(), &mut |_, _| 0).err().unwrap())
}

#[test]
fn any_usual_encoding() {
    let (text, marked) = ("time,café\r\n1,2\r\n", "\u{feff}time,café\r\n1,2\r\n");
    let little = |text: &str| -> Vec<u8> { text.encode_utf16().flat_map(u16::to_le_bytes).collect() };
    let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [little(marked), big, marked.into(), b"time,caf\xe9\n1,2\n".to_vec()] {
        assert_eq!(times(&read(bytes).unwrap()), [1.0]);
    }
    assert!(refusal(little(text)).contains("byte-order mark"));
}

#[test]
fn gzip_files_are_read_also_when_joined_and_refused_when_cut_short() {
    let joined = [gzip("time\n1\n2\n"), gzip("time\n3\n")].concat();
    assert_eq!(times(&read(&joined).unwrap()), [1.0, 2.0, 3.0]);
    assert!(refusal(&joined[..joined.len() - 9]).contains("cannot read"));
}

#[test]
fn what_is_no_trace_is_refused_with_the_reason() {
    let cases: [(&[u8], &str); 7] = [
        (b"", "no arrivals"),
        (b"time,size\n\n", "no arrivals"),
        (b"request_time,size\n", "no arrivals"),
        (b"PK\x03\x04", "save it as CSV"),
        (b"\x7fELF\0\0", "not a text file"),
        (b"[{\"ts\": 1.5},\n{\"ts\": 2.5}\n]", "jq -c"),
        (b"{\n  \"ts\": 1.5\n}", "jq -c"),
    ];
    for (bytes, cause) in cases {
        assert!(refusal(bytes).contains(cause), "{}", refusal(bytes));
    }
    assert!(open(Path::new("absent.csv")).contains("absent.csv"));
}

#[test]
fn an_endless_row_is_refused() {
    let source = "time\n1\n".as_bytes().chain(io::repeat(b'7'));
    let error = trace::read(source, &Options::default(), &mut |_, _| 0).err().unwrap();
    assert_eq!(error.to_string(), "line 3: longer than 1 MiB");
}

#[test]
fn a_file_longer_than_the_sample_loses_no_row() {
    let rows: String = (0..40_000).map(|second| format!("{second},1\r\n")).collect();
    assert_eq!(
        times(&read(format!("time,size\r\n{rows}")).unwrap()),
        Vec::from_iter((0..40_000).map(f64::from))
    );
}

#[test]
fn a_gzip_file_that_expands_past_the_limit_is_refused_before_any_line_is_parsed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [gzip("no time here\n"), gzip(&"\n".repeat(100_000)).repeat(200)].concat())
        .unwrap();
    assert!(open(file.path()).ends_with("more than 20000000 lines: cut it to a shorter period"));
}
