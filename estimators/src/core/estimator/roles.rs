//! The settings that code for any estimator needs, found by their meaning and not by their names.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::interface::Estimator;
use crate::core::message::{Error, Result};
use crate::core::settings::{Offset, Ridge, Role, Setting, Settings};

/// The current values of the settings that have a [`Role`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Roles {
    /// Whether columns have intercepts. They do unless a setting says otherwise.
    pub intercept: bool,
    /// The ridge, if the estimator has one.
    pub ridge: Option<Ridge>,
    /// The row offsets, if the estimator has a setting for them.
    pub offset: Option<Offset>,
    /// Whether scores are whitened, if the estimator has a setting for that.
    pub whiten: Option<bool>,
    /// The text of the setting that is given column by column, if there is one.
    pub by_column: Option<String>,
}

impl Roles {
    /// The roles of an estimator that gives none to its settings.
    const NONE: Self =
        Self { intercept: true, ridge: None, offset: None, whiten: None, by_column: None };
}

/// Reads the setting `name`, which is either unset or of type `T`.
fn read<T: DeserializeOwned>(values: &Settings, name: &str) -> Result<Option<T>> {
    values.value(name).ok_or_else(|| Error::setting(name, "its type does not suit its role"))
}

impl dyn Estimator + '_ {
    /// The current values of the settings that have a role.
    ///
    /// If any has the wrong type for its role, the result is that of an estimator without roles.
    /// [`Catalogue::build`](crate::Catalogue::build) refuses such an estimator.
    pub fn roles(&self) -> Roles {
        self.try_roles().unwrap_or(Roles::NONE)
    }

    /// Reads the settings that have a role, and refuses one whose type does not suit it.
    pub(crate) fn try_roles(&self) -> Result<Roles> {
        let values = self.settings();
        let mut roles = Roles::NONE;
        for Setting { name, role, .. } in &self.describe() {
            match role {
                Some(Role::Intercept) => roles.intercept = read(&values, name)?.unwrap_or(true),
                Some(Role::Ridge) => roles.ridge = read(&values, name)?,
                Some(Role::Offset) => roles.offset = read(&values, name)?,
                Some(Role::Whiten) => roles.whiten = read(&values, name)?,
                Some(Role::ByColumn) => roles.by_column = values.get(name),
                Some(Role::Correlation | Role::IterationLimit) | None => {}
            }
        }
        Ok(roles)
    }

    /// The name of the setting that has this `role`, if there is one.
    pub fn name_of(&self, role: Role) -> Option<String> {
        let setting = self.describe().into_iter().find(|setting| setting.role == Some(role))?;
        Some(setting.name)
    }

    /// Returns a copy with this fixed `ridge`.
    pub fn with_ridge(&self, ridge: f64) -> Result<Box<dyn Estimator>> {
        self.with_role(Role::Ridge, ridge)
    }

    /// Returns a copy with these row offsets.
    pub fn with_offset(&self, offset: Offset) -> Result<Box<dyn Estimator>> {
        self.with_role(Role::Offset, offset)
    }

    /// Returns a copy that stops after this many `iterations`.
    pub fn with_iteration_limit(&self, iterations: usize) -> Result<Box<dyn Estimator>> {
        self.with_role(Role::IterationLimit, iterations)
    }

    /// Returns a copy in which the setting that has this `role` is `value`.
    pub(super) fn with_role(
        &self,
        role: Role,
        value: impl Serialize,
    ) -> Result<Box<dyn Estimator>> {
        let Some(name) = self.name_of(role) else {
            return Err(Error::unsupported(format!("`{}` has no such setting", self.name())));
        };
        self.configured(&Settings::default().with_value(&name, value))
    }
}
