//! Phrases the library's names and remedies in terms of Python's classes and keyword arguments. A
//! *remedy* is the advice that comes with an error or a warning.

use latentkit::Remedy;

/// The words of an estimator's name that are acronyms.
const ACRONYMS: [&str; 5] = ["erm", "ic", "ica", "pca", "wlra"];

/// The name of the Python class for the `estimator` of this name, such as `ERMSparse` for `erm-sparse`.
pub(crate) fn class_name(estimator: &str) -> String {
    let capitalised = |word: &str| match word {
        "fastica" => "FastICA".to_owned(),
        _ if ACRONYMS.contains(&word) => word.to_uppercase(),
        _ => {
            word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect()
        }
    };
    estimator.split('-').map(capitalised).collect()
}

/// The name of the parameter for a `setting`. It differs only where that is a keyword of Python.
pub(crate) fn parameter_name(setting: &str) -> &str {
    if setting == "lambda" { "lambda_" } else { setting }
}

/// The name of the parameter for an `option` of the library, if Python has one.
fn option_parameter(option: &str) -> Option<&str> {
    match option {
        "rank" => Some("n_components"),
        "targets" => Some("y"),
        "threads" => Some("n_jobs"),
        "absent" | "bootstrap" | "choose_ridge" | "folds" | "levels" | "max_rank"
        | "most_variable" | "only" | "out" | "refits" | "replicates" | "rotate"
        | "scale_totals" | "seed" | "shard" | "sizes" | "weights" => Some(option),
        _ => is_switch(option).then_some(option),
    }
}

/// Whether `option` is a parameter that is `True` or `False`.
fn is_switch(option: &str) -> bool {
    ["allow_commands", "assume_unchanged", "keep_estimates", "log1p", "quick", "standardize"]
        .contains(&option)
}

/// The Python literal for a `value` as the library writes it.
fn literal(value: &str) -> String {
    match value {
        "true" => "True".to_owned(),
        "false" => "False".to_owned(),
        _ if value.parse::<f64>().is_ok() => value.to_owned(),
        _ => format!("{value:?}"),
    }
}

/// Words `remedy` as a clause that names the argument to pass, or returns `None` if Python has no such remedy.
pub(crate) fn as_keywords(remedy: &Remedy) -> Option<String> {
    let pass = |parameter: &str, value: &str| format!("pass `{parameter}={}`", literal(value));
    Some(match remedy {
        Remedy::Set { setting, value } => pass(parameter_name(setting), value),
        Remedy::Specify(setting) => format!("set `{}`", parameter_name(setting)),
        Remedy::Increase(setting) => format!("raise `{}`", parameter_name(setting)),
        Remedy::Decrease(setting) => format!("lower `{}`", parameter_name(setting)),
        Remedy::LowerRank => "lower `n_components`".to_owned(),
        Remedy::UseEstimator(names) => {
            Remedy::UseEstimator(names.iter().map(|name| class_name(name)).collect()).to_string()
        }
        Remedy::Standardize => pass("standardize", "true"),
        Remedy::DeclareMissing(Some(code)) => format!("replace {code} by NaN if it is missing"),
        Remedy::DeclareMissing(None) => "replace a missing-value code by NaN".to_owned(),
        Remedy::GiveLevels => format!("{remedy} as `levels`"),
        Remedy::UseAsId => return None,
        Remedy::UseAsFrequencies(column) => format!("repeat each row as often as `{column}` says"),
        Remedy::ReadAsCovariance => "use `fit_covariance`".to_owned(),
        Remedy::ReadAsClasses => pass("classes", "true"),
        Remedy::FitAsIs => format!("if the values are right, {}", pass("as_is", "true")),
        Remedy::GiveOption { option, value: Some(value) } => pass(option_parameter(option)?, value),
        Remedy::GiveOption { option, value: None } if is_switch(option) => pass(option, "true"),
        Remedy::GiveOption { option, value: None } => {
            format!("pass `{}`", option_parameter(option)?)
        }
        Remedy::OmitOption(option) => format!("leave out `{}`", option_parameter(option)?),
        // The user does the others to the data, without any argument.
        _ => remedy.to_string(),
    })
}
