//! Latents mixed by a network and labelled by linear tasks (Ahuja et al., 2022).
//!
//! The observations are x = g(z), for latents z and a random invertible network g. Each *task* is
//! one column of labels, whose mean or logit is an entry of cΓz, for a tasks × latents matrix Γ and
//! a scale c.
//!
//! With a *hidden rotation* R the observations are x = g(a(z)), where a(z) = F⁻¹(Φ(R Φ⁻¹(F(z)))) for the
//! distribution functions F of a latent and Φ of the normal. If the latents are independent, a(z) is
//! distributed as z is. So x has the same distribution for every R, and no method can find z without
//! labels (Hyvärinen and Pajunen, 1999).

mod copula;
mod latents;
mod mixing;

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{Error, Interval, Result, choices, linalg, settings};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::data_model::{
    DataModel, Draw, HELD_OUT_ROWS, declared_parameters, default_memory, flagged_names,
};
use super::distributions::BaseDistribution;
use super::sample::Sample;
use copula::{Copula, Dependence};
use latents::Latent;
use mixing::{Activation, Mixing, column_moments};

/// The rows on which a mixing's columns are standardised and the size of their noise is set.
const PILOT_ROWS: usize = 2000;

/// The highest degree of the polynomial log density.
const MAX_DEGREE: usize = 20;

choices! {
    /// The kind of the labels.
    pub(crate) enum LabelKind {
        Regression,
        Classification,
    }
}

choices! {
    /// Where the factor in front of Γ comes from.
    pub(crate) enum Scales {
        /// The code that the authors released, which their figures come from.
        Code,
        /// The paper's text.
        Text,
    }
}

choices! {
    /// The entries of Γ.
    pub(crate) enum HeadWeights {
        Random,
        Ones,
    }
}

settings! {
    /// x = g(z) and labels from cΓz, with a g and a Γ that are new in each replicate.
    pub(crate) struct Supervised {
        /// The number of latent variables. By default it is also the number of columns, d.
        dim: usize = 16 => 1..=500,
        /// The number of observed columns, which must be at least `dim`. If it is not set, it
        /// equals `dim`. The first layer of the mixing network g maps the latents to this many
        /// dimensions.
        columns: Option<usize> = None => 1..=500,
        /// The standard deviation of the normal noise that is added to each column, as a fraction
        /// of that column's standard deviation.
        column_noise: f64 = 0.0 => 0.0..=100.0,
        /// The number of tasks, each of which is one column of labels. If it is not set, it equals
        /// `dim`.
        tasks: Option<usize> = None => 1..=1000,
        /// How the labels y are generated from the latents z, with the coefficient matrix Γ (see
        /// `head`) and the scale c (see `scales`). With `regression`, y = cΓz + noise. With
        /// `classification`, y is 0 or 1 with logit cΓz.
        task: LabelKind = LabelKind::Regression,
        /// The distribution of each latent: `binary`, `uniform`, `laplace`, `gaussian`, `skewed`,
        /// `polynomial` (see `log_density`) or `correlated`. The value `correlated` gives uniform
        /// latents in which every pair is equally correlated.
        latent: Latent = Latent::Binary,
        /// The mean of every latent. With the default mean and standard deviation, binary latents
        /// are 0 or 1.
        latent_mean: f64 = 0.5 => -1e6..=1e6,
        /// The standard deviation of every latent.
        latent_sd: f64 = 0.5 => 1e-6..=1e6,
        /// The correlation structure of the Gaussian copula that joins the latents. `independent`
        /// has no correlation. `equal` gives every pair the correlation ρ that is set by
        /// `correlation`. `chain` gives ρᵐ to latents that are m positions apart. `matrix` uses
        /// `correlation_matrix`.
        dependence: Dependence = Dependence::Independent,
        /// The correlation ρ of the copula, when `dependence` is `equal` or `chain`.
        correlation: f64 = 0.7 => Interval::open(-1.0, 1.0),
        /// The correlation matrix of the copula, as one list for each latent. Giving it implies
        /// `dependence = "matrix"`.
        correlation_matrix: Vec<Vec<f64>> = Vec::new() => -1.0..=1.0,
        /// The coefficients of t, t², … in the log density of a latent, when `latent` is
        /// `polynomial`. The density is defined on [−1, 1], before the latent is scaled.
        log_density: Vec<f64> = vec![-3.0, 0.0, 4.0] => -20.0..=20.0,
        /// The angle in degrees of a rotation that only the labels can reveal. Before the latents
        /// are mixed, they are transformed to standard normal variables, rotated in pairs, and
        /// transformed back. The joint distribution of the columns does not change, so only the
        /// labels can reveal the rotation. It needs a continuous `latent`.
        hidden_rotation: f64 = 0.0 => -360.0..=360.0,
        /// The number of linear layers in the mixing network g.
        layers: usize = 2 => 1..=20,
        /// The nonlinearity that is applied to the values h between the layers of the mixing
        /// network. `leaky-relu` has slope 0.2 for negative inputs. `twist` rotates each pair (a,
        /// b) of coordinates by the angle ln(1 + a² + b²). `tanh` is tanh(0.8 h), `sigmoid` is the
        /// logistic function of 1.5 h, and `cubic` is h + 0.2 h³. `coupling` is a random affine
        /// coupling of the two halves of the coordinates. For `leaky-relu` and `twist`, each linear
        /// layer is the best conditioned of 2000 random matrices. For the other activations, each
        /// linear layer standardises its input and is orthogonal.
        activation: Activation = Activation::LeakyRelu,
        /// The entries of the matrix Γ of coefficients that maps the latents to the labels.
        /// `random` draws them from the standard normal distribution, and `ones` sets them all
        /// to 1.
        head: HeadWeights = HeadWeights::Random,
        /// The probability that each entry of Γ is kept. The other entries are set to 0.
        head_density: f64 = 1.0 => 0.01..=1.0,
        /// The scale c by which the labels' coefficients are multiplied. `code` follows the code of
        /// Ahuja et al. (2022), with 50/√d for regression and √(10/d) for classification, where d
        /// is `dim`. `text` follows their paper, with 1 for regression and 10 for classification.
        scales: Scales = Scales::Code,
        /// The standard deviation of the normal noise on regression labels.
        noise_sd: f64 = 1.0 => 0.0..=1e12,
    }
}

impl DataModel for Supervised {
    declared_parameters!();

    fn name(&self) -> &str {
        "supervised"
    }

    fn summary(&self) -> &str {
        "x = g(z): latents under an invertible network, labelled by linear or logistic tasks"
    }

    fn columns(&self) -> usize {
        self.columns.unwrap_or(self.dim)
    }

    fn rank(&self) -> usize {
        self.dim
    }

    fn inactive_parameters(&self) -> Vec<&'static str> {
        let has_rho = matches!(self.effective_dependence(), Dependence::Equal | Dependence::Chain);
        flagged_names([
            ("correlation", !has_rho || self.dim == 1),
            ("log_density", self.latent != Latent::Polynomial),
            ("hidden_rotation", self.dim == 1),
            ("activation", self.layers == 1),
            ("noise_sd", self.task == LabelKind::Classification),
        ])
    }

    fn memory(&self, rows: usize) -> f64 {
        // Each layer of the mixing has a square matrix, and holds its input beside its output.
        let columns = DataModel::columns(self);
        let width = 2 * columns + self.tasks.unwrap_or(self.dim);
        let mixing = 8.0 * (self.layers + 4) as f64 * (columns as f64).powi(2);
        default_memory(rows.saturating_add(PILOT_ROWS + HELD_OUT_ROWS), width, self.dim) + mixing
    }

    fn sample(&self, draw: &Draw) -> Result<Sample> {
        let copula = self.copula()?;
        let truth = self.draw_truth(draw, copula.as_ref())?;
        let rows = |n: usize, copula: Option<&Copula>, stream: u64| {
            self.draw_rows(&truth, n, copula, &mut draw.rng(stream))
        };
        let sample = rows(draw.n, copula.as_ref(), 0);
        if !draw.latents {
            return Ok(sample);
        }
        Ok(sample.with_held_out(rows(HELD_OUT_ROWS, copula.as_ref(), 1)).with_independent(rows(
            HELD_OUT_ROWS,
            None,
            1,
        )))
    }
}

/// The random parameters that all the rows of one replicate share.
struct Truth {
    mixing: Mixing,
    /// The standard deviation of each column's noise. It is empty if there is no noise.
    noise: Vec<f64>,
    /// The label weights cΓᵀ, which are d × tasks.
    weights: Mat<f64>,
}

/// The latents of some rows.
struct Latents {
    /// The true latents z, on which the labels depend.
    values: Mat<f64>,
    /// Their image a(z) under the hidden rotation, if there is one.
    rotated: Option<Mat<f64>>,
}

impl Latents {
    /// What the network g is applied to.
    fn mixing_input(&self) -> MatRef<'_, f64> {
        self.rotated.as_ref().unwrap_or(&self.values).as_ref()
    }
}

/// Rotates columns 1 and 2, 3 and 4, and so on by an angle in `degrees`. An odd last column stays.
fn rotate_pairs(matrix: &mut Mat<f64>, degrees: f64) {
    let (sine, cosine) = degrees.to_radians().sin_cos();
    for second in (1..matrix.ncols()).step_by(2) {
        for i in 0..matrix.nrows() {
            let x = matrix[(i, second - 1)];
            let y = matrix[(i, second)];
            matrix[(i, second - 1)] = cosine * x - sine * y;
            matrix[(i, second)] = sine * x + cosine * y;
        }
    }
}

impl Supervised {
    /// Checks the degree of `log_density`, that the columns suffice for the latents and the
    /// activation, that the latents can have the hidden rotation, and that their correlations are valid.
    fn check(&self) -> Result<()> {
        let columns = DataModel::columns(self);
        if self.log_density.len() > MAX_DEGREE {
            return Err(Error::setting(
                "log_density",
                format!("must be at most {MAX_DEGREE} numbers"),
            ));
        }
        if self.hidden_rotation != 0.0 && self.latent == Latent::Binary {
            let detail = "binary latents are discrete, so they have no normal scores to rotate; \
                choose a continuous `latent`, such as `uniform`";
            return Err(Error::setting("hidden_rotation", detail));
        }
        if columns < self.dim {
            return Err(Error::setting("columns", format!("must be at least `dim`, {}", self.dim)));
        }
        if matches!(self.activation, Activation::Twist | Activation::Coupling) && columns < 2 {
            let detail = "`twist` and `coupling` join coordinates, so `dim` must be at least 2";
            return Err(Error::setting("activation", detail));
        }
        if !self.correlation_matrix.is_empty() && self.effective_dependence() != Dependence::Matrix
        {
            return Err(Error::setting("dependence", "must be `matrix`, since one is given"));
        }
        self.copula().map(drop)
    }

    /// The stated `dependence`, or the one that `correlation_matrix` or `latent` implies.
    fn effective_dependence(&self) -> Dependence {
        match self.dependence {
            Dependence::Independent if !self.correlation_matrix.is_empty() => Dependence::Matrix,
            Dependence::Independent if self.latent == Latent::Correlated => Dependence::Equal,
            stated => stated,
        }
    }

    /// The Gaussian copula of the latents, or `None` if they are independent.
    fn copula(&self) -> Result<Option<Copula>> {
        Copula::new(
            self.effective_dependence(),
            self.dim,
            self.correlation,
            &self.correlation_matrix,
        )
    }

    /// Draws the network g and the label weights from the truth seed of `draw`. A pilot sample of
    /// latents under `copula` sets the network's standardisation and the scale of each column's
    /// noise.
    fn draw_truth(&self, draw: &Draw, copula: Option<&Copula>) -> Result<Truth> {
        let mut pilot_rng = draw.truth_rng();
        pilot_rng.set_stream(1);
        let pilot = self.draw_latents(PILOT_ROWS, copula, &mut pilot_rng);
        let pilot = pilot.mixing_input();
        let rng = &mut draw.truth_rng();
        let mixing =
            Mixing::draw(pilot, DataModel::columns(self), self.layers, self.activation, rng)?;
        let mut noise = Vec::new();
        if self.column_noise > 0.0 {
            let moments = column_moments(mixing.apply(pilot).as_ref())?;
            noise.extend(moments.iter().map(|column| self.column_noise * column.sd));
        }
        Ok(Truth { mixing, noise, weights: self.draw_label_weights(rng) })
    }

    /// Draws n × `dim` latents with mean `latent_mean` and standard deviation `latent_sd`. They are
    /// independent unless there is a `copula`.
    fn draw_latents(&self, n: usize, copula: Option<&Copula>, rng: &mut ChaCha8Rng) -> Latents {
        let d = self.dim;
        let rescale = |standard: f64| self.latent_mean + self.latent_sd * standard;
        if self.hidden_rotation == 0.0 {
            let standard = self.latent.draw(n, d, copula, &self.log_density, rng);
            let values = Mat::from_fn(n, d, |i, j| rescale(standard[(i, j)]));
            return Latents { values, rotated: None };
        }
        let transform = self.latent.normal_transform(&self.log_density);
        let from_normal =
            |scores: &Mat<f64>| Mat::from_fn(n, d, |i, j| rescale(transform(scores[(i, j)])));
        let mut normal_scores = Latent::Gaussian.draw(n, d, copula, &[], rng);
        let values = from_normal(&normal_scores);
        rotate_pairs(&mut normal_scores, self.hidden_rotation);
        Latents { values, rotated: Some(from_normal(&normal_scores)) }
    }

    /// Draws cΓᵀ, and keeps each entry with the probability `head_density`.
    fn draw_label_weights(&self, rng: &mut ChaCha8Rng) -> Mat<f64> {
        let d = self.dim;
        let tasks = self.tasks.unwrap_or(d);
        let dense = Mat::from_fn(d, tasks, |_, _| match self.head {
            HeadWeights::Random => self.label_scale() * rng.sample::<f64, _>(StandardNormal),
            HeadWeights::Ones => self.label_scale(),
        });
        Mat::from_fn(d, tasks, |i, j| dense[(i, j)] * f64::from(rng.random_bool(self.head_density)))
    }

    /// The factor c that multiplies Γ.
    fn label_scale(&self) -> f64 {
        let d = self.dim as f64;
        match (self.scales, self.task) {
            (Scales::Code, LabelKind::Regression) => 50.0 / d.sqrt(),
            (Scales::Code, LabelKind::Classification) => (10.0 / d).sqrt(),
            (Scales::Text, LabelKind::Regression) => 1.0,
            (Scales::Text, LabelKind::Classification) => 10.0,
        }
    }

    /// Draws `n` latent vectors z, with their observations g(z) plus noise and their labels. The
    /// latents are independent unless there is a `copula`.
    fn draw_rows(
        &self,
        Truth { mixing, noise, weights }: &Truth,
        n: usize,
        copula: Option<&Copula>,
        rng: &mut ChaCha8Rng,
    ) -> Sample {
        let latents = self.draw_latents(n, copula, rng);
        let signal = linalg::product(latents.values.as_ref(), weights.as_ref());
        let label = |i: usize, j: usize| match self.task {
            LabelKind::Regression => {
                signal[(i, j)] + self.noise_sd * rng.sample::<f64, _>(StandardNormal)
            }
            LabelKind::Classification => {
                f64::from(rng.random::<f64>() < 1.0 / (1.0 + (-signal[(i, j)]).exp()))
            }
        };
        let targets = Mat::from_fn(n, weights.ncols(), label);
        let mut values = mixing.apply(latents.mixing_input());
        for (mut column, deviation) in values.col_iter_mut().zip(noise) {
            column += BaseDistribution::Gaussian.matrix(n, 1, rng).col(0) * *deviation;
        }
        Sample::new(values).with_targets(targets).with_latents(latents.values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DRAW: Draw = Draw { n: 4000, seed: 1, truth_seed: 2, latents: true };

    fn summing() -> Supervised {
        Supervised::default().dim(4).tasks(Some(1)).head(HeadWeights::Ones)
    }

    #[test]
    fn regression_labels_follow_either_reading_of_the_scales() {
        for (scales, factor) in [(Scales::Code, 25.0), (Scales::Text, 1.0)] {
            let sample = summing().scales(scales).sample(&DRAW).unwrap();
            for part in [&sample, sample.held_out().unwrap()] {
                let z = part.latents().unwrap();
                let y = part.targets().unwrap();
                assert!(z.row_iter().all(|row| row.iter().all(|&z| z == 0.0 || z == 1.0)));
                let squares: f64 =
                    (0..z.nrows()).map(|i| (y[(i, 0)] - factor * z.row(i).sum()).powi(2)).sum();
                assert!((squares / z.nrows() as f64 - 1.0).abs() < 0.08);
            }
        }
    }

    #[test]
    fn class_labels_have_the_stated_logits() {
        let sample = summing().task(LabelKind::Classification).sample(&DRAW).unwrap();
        let z = sample.latents().unwrap();
        let y = sample.targets().unwrap();
        let labels: Vec<f64> =
            (0..DRAW.n).filter(|&i| z.row(i).sum() == 1.0).map(|i| y[(i, 0)]).collect();
        let share = labels.iter().sum::<f64>() / labels.len() as f64;
        assert!((share - 1.0 / (1.0 + (-2.5_f64.sqrt()).exp())).abs() < 0.04);
    }

    #[test]
    fn only_the_independent_rows_lose_the_given_correlations() {
        let given = vec![vec![1.0, -0.6, 0.0], vec![-0.6, 1.0, 0.5], vec![0.0, 0.5, 1.0]];
        let model = summing().dim(3).latent(Latent::Gaussian).latent_mean(0.0).latent_sd(1.0);
        let sample = model.correlation_matrix(given.clone()).sample(&DRAW).unwrap();
        let moments = |rows: &Sample| {
            let z = rows.latents().unwrap();
            z.transpose() * z / z.nrows() as f64
        };
        for rows in [&sample, sample.held_out().unwrap()] {
            assert!((moments(rows) - Mat::from_fn(3, 3, |i, j| given[i][j])).norm_max() < 0.06);
        }
        let apart = moments(sample.independent().unwrap());
        assert!((apart - Mat::<f64>::identity(3, 3)).norm_max() < 0.06);
    }

    #[test]
    fn impossible_correlations_are_refused() {
        let cause = |model: Supervised| model.check().unwrap_err().to_string();
        let equal = summing().dependence(Dependence::Equal);
        assert!(cause(equal.clone().correlation(-0.4)).contains("not positive definite"));
        assert!(equal.correlation(-0.3).check().is_ok());
        let lopsided = vec![vec![1.0, 0.2], vec![0.3, 1.0]];
        assert!(cause(summing().correlation_matrix(lopsided.clone())).contains("4 lists of 4"));
        assert!(cause(summing().dim(2).correlation_matrix(lopsided)).contains("row 2, column 1"));
    }

    #[test]
    fn tasks_are_as_sparse_and_wide_columns_as_noisy_as_asked() {
        let model = Supervised::default().dim(5).columns(Some(9)).activation(Activation::Tanh);
        let sparse = model.clone().tasks(Some(400)).head_density(0.4);
        let weights = sparse.draw_label_weights(&mut DRAW.truth_rng());
        let kept = weights.col_iter().flat_map(|task| task.iter()).filter(|&&w| w != 0.0).count();
        assert!(kept.abs_diff(800) < 60, "{kept}");
        let [clean, noisy] =
            [0.0, 0.3].map(|share| model.clone().column_noise(share).sample(&DRAW).unwrap());
        let noise = column_moments((noisy.values() - clean.values()).as_ref()).unwrap();
        assert_eq!(noise.len(), 9);
        for (noise, own) in noise.iter().zip(column_moments(clean.values()).unwrap()) {
            assert!((noise.sd / own.sd - 0.3).abs() < 0.02);
        }
    }

    #[test]
    fn a_hidden_rotation_leaves_independent_uniforms_that_correlate_as_theory_says() {
        let model = summing().latent(Latent::Uniform).latent_mean(0.0).latent_sd(1.0);
        let n = 100_000;
        let latents = model.hidden_rotation(45.0).draw_latents(n, None, &mut DRAW.rng(0));
        let rotated = latents.mixing_input();
        let moment = |term: &dyn Fn(usize) -> f64| (0..n).map(term).sum::<f64>() / n as f64;
        let expected = 6.0 / std::f64::consts::PI * 8.0_f64.sqrt().recip().asin();
        for a in 0..4 {
            let correlation = moment(&|i| rotated[(i, a)] * latents.values[(i, a)]);
            assert!((correlation - expected).abs() < 0.01, "{correlation}");
            assert!((moment(&|i| rotated[(i, a)].powi(4)) - 1.8).abs() < 0.03);
        }
        // A linear rotation of uniform latents would give 0.4 here.
        assert!((moment(&|i| (rotated[(i, 0)] * rotated[(i, 1)]).powi(2)) - 1.0).abs() < 0.02);
        let refusal = summing().hidden_rotation(45.0).check().unwrap_err();
        assert_eq!(
            refusal.place(),
            &latentkit_estimators::Place::Setting("hidden_rotation".into())
        );
    }

    #[test]
    fn the_held_out_rows_share_the_mixing() {
        let sample = summing().sample(&DRAW).unwrap();
        let held_out = sample.held_out().unwrap();
        let first = sample.latents().unwrap().row(0);
        let twin = held_out.latents().unwrap().row_iter().position(|row| row == first).unwrap();
        assert!((sample.values().row(0) - held_out.values().row(twin)).norm_max() < 1e-14);
    }
}
