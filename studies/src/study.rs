//! A study that has been read and checked, and is ready to run.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use latentkit_estimators::words::unknown_name;

use crate::design::Design;
use crate::error::{Result, StudyError, StudyErrorKind};
use crate::models::Sample;
use crate::plan::Plan;
use crate::registry::Registry;
use crate::results::Results;
use crate::run::{self, RunOptions, UnitServer};
use crate::spec::{Overrides, ResolvedStudy, StoredRun, StudyText, resolve};

/// The name and the text of each study in `named/`, as `build.rs` lists them.
const NAMED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/named.rs"));

/// A study file larger than this is something else.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// A simulation study: scenarios × sample sizes × replicates × estimators.
///
/// ```
/// # use latentkit_studies::{Overrides, Registry, RunOptions, Study};
/// let mut overrides = Overrides::default();
/// overrides.quick = true;
/// let study = Study::named("unequal-noise", &Registry::default())?.with(&overrides)?;
/// for verdict in study.run(&RunOptions::default())?.verdicts() {
///     println!("{} in {}: {}", verdict.key.estimator, verdict.key.scenario, verdict.conclusion);
/// }
/// # Ok::<(), latentkit_studies::StudyError>(())
/// ```
pub struct Study {
    source: StudyText,
    /// The run that this study repeats, if it was read from a folder.
    stored: Option<StoredRun>,
    registry: Registry,
    overrides: Overrides,
    resolved: ResolvedStudy,
}

impl Study {
    /// The names of the studies that come with latentkit.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMED.iter().map(|(name, _)| *name)
    }

    /// Whether `study` is the path of a file or folder: it is not a built-in study's name, and it has an
    /// extension, has a folder or exists. A file with a built-in study's name can be given as
    /// `./name`.
    #[doc(hidden)]
    pub fn is_file(study: &Path) -> bool {
        let named = Self::names().any(|name| study.as_os_str() == name);
        !named && (study.extension().is_some() || study.components().count() > 1 || study.exists())
    }

    /// The study that comes with latentkit under `name`.
    pub fn named(name: &str, registry: &Registry) -> Result<Self> {
        let Some((_, text)) = NAMED.iter().find(|(known, _)| *known == name) else {
            let detail = unknown_name("study", name, &Self::names().collect::<Vec<_>>());
            return Err(StudyError::new(StudyErrorKind::InvalidOption, detail));
        };
        let source = StudyText { text: (*text).to_owned(), origin: name.to_owned(), folder: None };
        Self::new(source, None, registry, &Overrides::default())
    }

    /// Parses the study in the TOML `text`. A mistake is reported with its line.
    pub fn parse(text: &str, registry: &Registry) -> Result<Self> {
        let source =
            StudyText { text: text.to_owned(), origin: "the study".to_owned(), folder: None };
        Self::new(source, None, registry, &Overrides::default())
    }

    /// Reads the study in the file at `path`. Its outside programs run in the file's folder.
    ///
    /// If `path` is the folder of a run, the study repeats that run, with the settings that its
    /// manifest resolved. [`Results::compare_with`] then tells whether the rows agree.
    pub fn read(path: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        let path = path.as_ref();
        if path.is_dir() {
            let stored = StoredRun::read(path)?;
            return Self::new(stored.source(), Some(stored), registry, &Overrides::default());
        }
        let failed = |error| StudyError::io("read", path, &error);
        let mut text = String::new();
        File::open(path)
            .map_err(failed)?
            .take(MAX_FILE_BYTES)
            .read_to_string(&mut text)
            .map_err(failed)?;
        if text.len() as u64 == MAX_FILE_BYTES {
            let fault = "is too large to be a study file";
            return Err(StudyError::about_path(StudyErrorKind::InvalidStudy, path, fault));
        }
        let folder = std::path::absolute(path).map_err(failed)?.parent().map(Path::to_owned);
        let source = StudyText { text, origin: path.display().to_string(), folder };
        Self::new(source, None, registry, &Overrides::default())
    }

    fn new(
        source: StudyText,
        stored: Option<StoredRun>,
        registry: &Registry,
        overrides: &Overrides,
    ) -> Result<Self> {
        let resolved = match &stored {
            Some(stored) => stored.resolve(&source, registry, overrides)?,
            None => resolve(&source, registry, overrides)?,
        };
        let registry = registry.clone();
        Ok(Self { source, stored, registry, overrides: overrides.clone(), resolved })
    }

    /// The study as written, changed by `overrides`. They replace any earlier overrides.
    pub fn with(&self, overrides: &Overrides) -> Result<Self> {
        Self::new(self.source.clone(), self.stored.clone(), &self.registry, overrides)
    }

    /// The study's name.
    pub fn name(&self) -> &str {
        &self.design().name
    }

    /// The study's title.
    pub fn title(&self) -> &str {
        &self.design().title
    }

    /// The claim that it tests.
    pub fn claim(&self) -> &str {
        &self.design().claim
    }

    /// The TOML that it was read from.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// The design, before any data model has been probed.
    #[doc(hidden)]
    pub fn design(&self) -> &Design {
        &self.resolved.design
    }

    /// Refuses a study with too many rows, and one that names an outside program unless
    /// `allow_commands` is set. [`Study::run`] makes these checks too, along with those that depend
    /// on the machine.
    #[doc(hidden)]
    pub fn require_runnable(&self, allow_commands: bool) -> Result<()> {
        run::require_runnable(&self.resolved, allow_commands)
    }

    /// Runs every replicate. A fit that fails is a row that says so, and is never redrawn.
    pub fn run(&self, options: &RunOptions) -> Result<Results> {
        let mut options = options.clone();
        // An unchanged repeat is the same run, down to its manifest.
        if let Some(stored) =
            self.stored.as_ref().filter(|_| self.overrides == Overrides::default())
        {
            options.shard = options.shard.or(stored.manifest.shard);
            options.command.clone_from(&stored.manifest.command);
        }
        run::run(&self.resolved, self.text(), &options)
    }

    /// The folder whose run this study repeats, unless it was not read from one, or that is the folder
    /// `out`, where a run only carries on.
    #[doc(hidden)]
    pub fn repeated_folder(&self, out: Option<&Path>) -> Option<&Path> {
        let folder = &self.stored.as_ref()?.folder;
        let is_same = out.is_some_and(|out| out.canonicalize().ok() == folder.canonicalize().ok());
        (!is_same).then_some(folder)
    }

    /// Works out each estimator's limit, variance and efficiency, and the rows that it needs for this mean
    /// `error`, without running any replicate. Of the `options` it uses the threads, the cancellation and `allow_commands`.
    pub fn plan(&self, error: f64, options: &RunOptions) -> Result<Plan> {
        run::plan(&self.resolved, error, options)
    }

    /// Prepares to run replicates for a run of this study in another process.
    #[doc(hidden)]
    pub fn unit_server(&self) -> Result<UnitServer> {
        UnitServer::new(&self.resolved)
    }

    /// The data set that a run draws at size `n` in `replicate`, for the first scenario and sweep
    /// point that [`Overrides::only`] leaves. A data model that is an outside program is started only if `allow_commands`.
    pub fn simulate(&self, n: usize, replicate: usize, allow_commands: bool) -> Result<Sample> {
        let cell = &self.design().cells[0];
        if n == 0 {
            return Err(StudyError::new(StudyErrorKind::InvalidOption, "at least 1 row is needed"));
        }
        if cell.per_n.is_empty() || cell.sizes.contains(&n) {
            return run::simulate(&self.resolved, n, replicate, allow_commands);
        }
        // Parameters that grow with n have been resolved for the study's own sizes only.
        let mut overrides = Overrides { sizes: Some(vec![n]), ..self.overrides.clone() };
        overrides.only.retain(|(column, _)| column != "n");
        run::simulate(&self.with(&overrides)?.resolved, n, replicate, allow_commands)
    }
}
