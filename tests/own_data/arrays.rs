//! NumPy arrays.

use crate::support::{read_error, try_read};
use crate::table::Options;
use crate::table::ReadErrorKind::{Empty, Malformed, Memory, Unsupported};

/// Builds a `.npy` file with the dtype `code`, in column-major order if `by_column`.
pub fn array(code: &str, by_column: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if by_column { "True" } else { "False" };
    let header = format!("{{'descr': '{code}', 'fortran_order': {order}, 'shape': {shape}, }}  \n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

#[test]
fn every_numeric_type_reads_in_either_order() {
    let numbers = [1_i8, -2, 3, 4, 5, 6];
    type Encode = fn(i8) -> Vec<u8>;
    let encodings: [(&str, Encode); 6] = [
        ("<f8", |y| f64::from(y).to_le_bytes().into()),
        (">f4", |y| f32::from(y).to_be_bytes().into()),
        ("<i8", |y| i64::from(y).to_le_bytes().into()),
        ("<i4", |y| i32::from(y).to_le_bytes().into()),
        (">i2", |y| i16::from(y).to_be_bytes().into()),
        ("|i1", |y| y.to_le_bytes().into()),
    ];
    for (code, encode) in encodings {
        let data: Vec<u8> = numbers.into_iter().flat_map(encode).collect();
        let read = |by_column| {
            try_read(array(code, by_column, "(2, 3)", &data), &Options::default()).unwrap()
        };
        assert_eq!(read(false).row(0), [1.0, -2.0, 3.0], "{code}");
        assert_eq!(read(true).row(0), [1.0, 3.0, 5.0], "{code}");
    }
    let vector = try_read(array("|u1", false, "(3,)", &[0, 1, 255]), &Options::default()).unwrap();
    assert_eq!((vector.rows, vector.values().to_vec()), (3, vec![0.0, 1.0, 255.0]));
}

#[test]
fn other_arrays_are_refused_with_the_cause() {
    let refused = [
        (array("<f8", false, "(2, 3)", &[0; 40]), Malformed, "cut short"),
        (array("<f8", false, "(99999999999999, 999)", &[0; 40]), Malformed, "cut short"),
        (array("<c16", false, "(1, 1)", &[0; 16]), Unsupported, "`c16`"),
        (array("|O", false, "(1, 1)", &[0; 16]), Unsupported, "astype"),
        (array("<f8", false, "(1, 1, 1)", &[0; 8]), Unsupported, "3 dimensions"),
        (array("<f8", false, "(0, 3)", &[]), Empty, "0 × 3"),
        (array("<f8", false, "(-1, 3)", &[]), Malformed, "damaged"),
    ];
    for (bytes, kind, cause) in refused {
        read_error(bytes, kind).assert_mentions(cause);
    }
    let huge = array("<f8", false, "(99999999999999, 999)", &[]);
    let of_pipe = crate::table::read(&huge[..], None, &Options::default()).unwrap_err();
    of_pipe.assert_kind(Memory).assert_mentions("TB");
}
