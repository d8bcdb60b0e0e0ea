//! The saved form of a matrix, a list of its rows. Use as `#[serde(with = "stored")]`.

use faer::Mat;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Writes the matrix as a list of rows.
pub(crate) fn serialize<T: Serialize, S: Serializer>(
    matrix: &Mat<T>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(matrix.row_iter().map(|row| row.iter().collect::<Vec<&T>>()))
}

/// Reads a list of rows, which must all have the same length.
pub(crate) fn deserialize<'de, T, D>(deserializer: D) -> Result<Mat<T>, D::Error>
where
    T: Deserialize<'de> + Copy,
    D: Deserializer<'de>,
{
    let rows = Vec::<Vec<T>>::deserialize(deserializer)?;
    let columns = rows.first().map_or(0, Vec::len);
    if rows.iter().any(|row| row.len() != columns) {
        return Err(D::Error::custom("the rows of a matrix differ in length"));
    }
    Ok(Mat::from_fn(rows.len(), columns, |i, j| rows[i][j]))
}
