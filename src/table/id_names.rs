//! Recognises the names that columns of row identifiers usually have.

/// Names that ids often have, but that a variable may have too.
#[rustfmt::skip]
const WEAK_ID_NAMES: [&str; 22] = [
    "index", "idx", "key", "no", "nr", "num", "number", "row", "rownum", "rownumber", "obs", "observation",
    "case", "subject", "participant", "respondent", "person", "patient", "sample", "record", "name", "code",
];

/// Reduces `name` to its letters and digits, in lower case.
fn simplified(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Returns whether `name` is one that R, pandas or this program gives to row names. Such a column
/// holds ids whatever its cells.
pub fn is_row_names_heading(name: &str) -> bool {
    ["#", "...1", "Unnamed: 0"].contains(&name)
        || ["variable", "rowname", "rownames"].contains(&simplified(name).as_str())
}

/// Returns whether `name` starts or ends with the word "id", as `Subject ID`, `userId` and `caseid`
/// do and `acid` does not.
pub fn contains_word_id(name: &str) -> bool {
    let is_id = |word: &str| word.eq_ignore_ascii_case("id");
    let mut words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let camel_case_stem = name.strip_suffix("Id").or(name.strip_suffix("ID"));
    words.next().is_some_and(is_id)
        || words.next_back().is_some_and(is_id)
        || camel_case_stem.is_some_and(|stem| stem.ends_with(char::is_lowercase))
        || simplified(name)
            .strip_suffix("id")
            .is_some_and(|stem| WEAK_ID_NAMES.contains(&stem) || stem == "user")
}

/// Returns whether `name` is any that a column of ids might have.
pub fn may_name_an_id(name: &str) -> bool {
    is_row_names_heading(name)
        || contains_word_id(name)
        || WEAK_ID_NAMES.contains(&simplified(name).as_str())
}
