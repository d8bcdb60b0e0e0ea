//! Words remedies as flags of the command line. A remedy is the advice that an error or a warning
//! of the library gives on how to resolve it.

use latentkit_estimators::Remedy;

/// The flag for an `option`, which the library names in snake case.
fn flag(option: &str) -> String {
    format!("--{}", option.replace('_', "-"))
}

/// Words `remedy` as a clause that names the flag to give. Every remedy is available on the command line.
pub(crate) fn as_flags(remedy: &Remedy) -> Option<String> {
    let give = |arguments: &str| format!("give `{arguments}`");
    Some(match remedy {
        Remedy::Set { setting, value } => give(&format!("--set {setting}={value}")),
        Remedy::Specify(setting) => give(&format!("--set {setting}=…")),
        Remedy::Increase(_) | Remedy::Decrease(_) => format!("{remedy} with `--set`"),
        Remedy::Standardize => give("--standardize"),
        Remedy::DropColumns => format!("{remedy} with `--drop`"),
        Remedy::DropIncompleteRows => format!("{remedy} with `--drop-incomplete`"),
        Remedy::DeclareMissing(Some(code)) => format!("declare it missing with `--missing={code}`"),
        Remedy::DeclareMissing(None) => format!("{remedy} with `--missing`"),
        Remedy::GiveLevels => format!("{remedy}, as in `--levels Never,Rarely,Often`"),
        Remedy::UseAsId => format!("{remedy} with `--id`"),
        Remedy::UseAsFrequencies(column) => give(&format!("--frequencies {column}")),
        Remedy::Transpose => give("--transpose"),
        Remedy::ReadAsCovariance => give("--covariance"),
        Remedy::ReadAsClasses => format!("{remedy} with `--classes`"),
        Remedy::FitAsIs => format!("if the values are right, {}", give("--as-is")),
        Remedy::GiveOption { option, value: None } => give(&flag(option)),
        Remedy::GiveOption { option, value: Some(value) } => {
            give(&format!("{} {value}", flag(option)))
        }
        Remedy::CorrectOption(option) => format!("correct `{}`", flag(option)),
        Remedy::OmitOption(option) => format!("leave out `{}`", flag(option)),
        // The others involve no flag.
        _ => remedy.to_string(),
    })
}
