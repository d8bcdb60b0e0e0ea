//! The normal approximation N(m, C) of the posteriors of sixteen rows, one in each lane.
//!
//! Cell j of a row has the loss ℓⱼ at the predictor bⱼ + vⱼ·u. With g = m + Σ ℓⱼ′vⱼ and H = I + Σ ℓⱼ″vⱼvⱼᵀ,
//! both approximations solve g = 0 and C⁻¹ = H.
//!
//! - Laplace's takes the derivatives at u = m, and minimises Σ ℓⱼ + ‖m‖²/2 by Newton's method.
//! - The variational one averages them over N(m, C), and minimises Σ Eℓⱼ + KL(N(m, C) ‖ N(0, I)). Its step
//!   m ← m − αH⁻¹g, C⁻¹ ← C⁻¹ + α(H − C⁻¹) follows the natural gradient, and keeps C positive definite.
//!
//! A row's *state* is m, followed under the variational approximation by the precision C⁻¹. Symmetric
//! matrices are packed lower triangles.

use crate::marginal::approximation::Approximation;
use crate::numerics::lanes::{
    LANES, Lanes, back_substitute, cholesky_in_place, forward_substitute, lane_dot, lower_triangle,
    packed_index,
};

/// The variational search starts from this precision, so that its first step is that of Laplace's. From
/// the prior's precision, the expectation of an exponential could be far too large.
const INITIAL_PRECISION: f64 = 1e4;

/// A step moves the mean by at most this plus its length, since Newton's method overshoots on eˣ.
const MAX_MEAN_STEP: f64 = 3.0;

/// The step length α shrinks by this factor after a step is rejected, and by no more after one is accepted.
const BACKTRACKING_FACTOR: f64 = 0.25;

/// A step this short is accepted even if the objective rose, which can then only be quadrature error.
const MIN_STEP_LENGTH: f64 = 1e-9;

/// A rise in a row's objective is put down to error below this for each column, plus `RELATIVE_ROUNDING`
/// times the objective.
const CELL_ERROR: f64 = 1e-7;
const RELATIVE_ROUNDING: f64 = 1e-12;

/// The state of a row that has not been fitted yet.
pub(super) fn initial_state(approximation: Approximation, rank: usize) -> Vec<Lanes> {
    let mut state = vec![Lanes::ZERO; rank];
    if approximation == Approximation::Variational {
        let entry = |(a, b)| Lanes::splat(INITIAL_PRECISION * f64::from(a == b));
        state.extend(lower_triangle(rank).map(entry));
    }
    state
}

/// The Cholesky factor of a positive definite matrix in each lane.
#[derive(Default)]
pub(super) struct Factor {
    lower: Vec<Lanes>,
    size: usize,
}

impl Factor {
    fn new(matrix: &[Lanes], size: usize) -> Self {
        let mut lower = matrix.to_vec();
        cholesky_in_place(&mut lower, size);
        Self { lower, size }
    }

    /// The matrix's inverse times `vector`.
    pub(super) fn solve(&self, vector: &[Lanes]) -> Vec<Lanes> {
        let mut solution = vector.to_vec();
        forward_substitute(&self.lower, &mut solution);
        back_substitute(&self.lower, &mut solution);
        solution
    }

    pub(super) fn inverse(&self) -> Vec<Lanes> {
        let mut inverse = Vec::with_capacity(self.lower.len());
        let mut unit = vec![Lanes::ZERO; self.size];
        for a in 0..self.size {
            unit[a] = Lanes::splat(1.0);
            inverse.extend(&self.solve(&unit)[..=a]);
            unit[a] = Lanes::ZERO;
        }
        inverse
    }

    pub(super) fn log_determinant(&self) -> Lanes {
        // The factor holds the reciprocals of its diagonal.
        let diagonal = (0..self.size).map(|a| self.lower[packed_index(a, a)]);
        let product = diagonal.fold(Lanes::splat(1.0), |product, entry| product * entry);
        Lanes::from_fn(|lane| -2.0 * product[lane].ln())
    }
}

/// The sums over each row's cells: Σ ℓⱼ, Σ ℓⱼ′vⱼ and Σ ℓⱼ″vⱼvⱼᵀ.
pub(super) struct CellSums {
    pub loss: Lanes,
    pub gradient: Vec<Lanes>,
    pub hessian: Vec<Lanes>,
}

/// The search for the posteriors of sixteen rows. The caller alternates [`Self::propose`], which sets
/// the trial state, with [`Self::judge`], which takes the sums over the cells at that state.
pub(super) struct PosteriorSearch {
    rank: usize,
    /// The last state that was accepted, with its objective and its full step.
    state: Vec<Lanes>,
    pub objective: Lanes,
    step: Vec<Lanes>,
    /// Minus the objective's derivative along the step. It is the squared distance to the solution, in
    /// units of the posterior's standard deviation.
    pub decrement: Lanes,
    step_length: Lanes,
    trial: Vec<Lanes>,
    /// The covariance of the trial state, under the variational approximation.
    pub covariance: Vec<Lanes>,
    /// The trial's term of the objective that comes from the latent's distribution.
    prior_term: Lanes,
    /// The factor of H at the last trial, and H⁻¹g there.
    pub hessian: Factor,
    pub newton_step: Vec<Lanes>,
}

impl PosteriorSearch {
    pub(super) fn new(state: &[Lanes], rank: usize) -> Self {
        Self {
            rank,
            state: state.to_vec(),
            objective: Lanes::splat(f64::INFINITY),
            step: vec![Lanes::ZERO; state.len()],
            decrement: Lanes::ZERO,
            step_length: Lanes::splat(1.0),
            trial: state.to_vec(),
            covariance: Vec::new(),
            prior_term: Lanes::ZERO,
            hessian: Factor::default(),
            newton_step: Vec::new(),
        }
    }

    fn is_variational(&self) -> bool {
        self.state.len() > self.rank
    }

    /// The mean m of the trial state.
    pub(super) fn mean(&self) -> &[Lanes] {
        &self.trial[..self.rank]
    }

    /// Writes the state that the next step leads to.
    pub(super) fn write_next_state(&self, into: &mut [Lanes]) {
        for ((next, &state), &step) in into.iter_mut().zip(&self.state).zip(&self.step) {
            *next = state + step * self.step_length;
        }
    }

    /// Takes the next step as the trial state.
    pub(super) fn propose(&mut self) {
        let mut trial = std::mem::take(&mut self.trial);
        self.write_next_state(&mut trial);
        let (mean, precision) = trial.split_at(self.rank);
        let mut twice_prior_term = lane_dot(mean, mean);
        if self.is_variational() {
            let precision = Factor::new(precision, self.rank);
            self.covariance = precision.inverse();
            twice_prior_term += precision.log_determinant();
            for a in 0..self.rank {
                twice_prior_term += self.covariance[packed_index(a, a)] - 1.0;
            }
        }
        self.prior_term = twice_prior_term * 0.5;
        self.trial = trial;
    }

    /// Accepts the trial state of each row whose objective has not risen, given the `sums` over its
    /// `columns`, and shortens the step of any other. Returns whether all were accepted.
    pub(super) fn judge(&mut self, sums: CellSums, columns: usize) -> bool {
        let objective = sums.loss + self.prior_term;
        let Direction { gradient, step } = self.direction(sums);
        let decrement = lane_dot(&gradient, &step) * -1.0;
        let slope_along_last_step = lane_dot(&gradient, &self.step);
        let squared_mean = lane_dot(self.mean(), self.mean());
        let squared_step = lane_dot(&self.newton_step, &self.newton_step);

        let mut are_all_accepted = true;
        for lane in 0..LANES {
            let length = self.step_length[lane];
            let error = CELL_ERROR * columns as f64 + RELATIVE_ROUNDING * objective[lane].abs();
            let has_fallen = objective[lane] <= self.objective[lane] + error;
            let is_finite = (objective[lane] + decrement[lane]).is_finite();
            if !is_finite || !(has_fallen || length < MIN_STEP_LENGTH) {
                self.step_length[lane] *= BACKTRACKING_FACTOR;
                are_all_accepted = false;
                continue;
            }
            // The mean and the covariance can make each other oscillate. The secant method finds the
            // length that would have been best for the last step, which damps that.
            let rise_in_slope = slope_along_last_step[lane] + self.decrement[lane];
            let mut next_length = 1.0;
            if self.is_variational() && rise_in_slope > 0.0 {
                let factor = (self.decrement[lane] / rise_in_slope).max(BACKTRACKING_FACTOR);
                next_length = (length * factor).min(1.0);
            }
            let max_length =
                (MAX_MEAN_STEP + squared_mean[lane].sqrt()) / squared_step[lane].sqrt();
            self.step_length[lane] = next_length.min(max_length);
            self.objective[lane] = objective[lane];
            self.decrement[lane] = decrement[lane];
            for (r, step) in step.iter().enumerate() {
                self.state[r][lane] = self.trial[r][lane];
                self.step[r][lane] = step[lane];
            }
        }
        are_all_accepted
    }

    /// The gradient in the state at the trial, and the full step from there. It also stores the factor
    /// of H, and H⁻¹g.
    fn direction(&mut self, CellSums { mut gradient, mut hessian, .. }: CellSums) -> Direction {
        let k = self.rank;
        for a in 0..k {
            gradient[a] += self.trial[a];
            hessian[packed_index(a, a)] += Lanes::splat(1.0);
        }
        self.hessian = Factor::new(&hessian, k);
        self.newton_step = self.hessian.solve(&gradient);
        let mut step: Vec<Lanes> = self.newton_step.iter().map(|&entry| entry * -1.0).collect();
        if self.is_variational() {
            // The gradient in the precision is −½C(H − C⁻¹)C, and an entry off the diagonal counts twice.
            step.extend(hessian.iter().zip(&self.trial[k..]).map(|(&h, &precision)| h - precision));
            let product = sandwich(&self.covariance, &step[k..], k);
            for (entry, (a, b)) in product.into_iter().zip(lower_triangle(k)) {
                gradient.push(entry * if a == b { -0.5 } else { -1.0 });
            }
        }
        Direction { gradient, step }
    }
}

struct Direction {
    gradient: Vec<Lanes>,
    step: Vec<Lanes>,
}

/// The product ABA of the symmetric matrices A = `outer` and B = `inner`.
fn sandwich(outer: &[Lanes], inner: &[Lanes], size: usize) -> Vec<Lanes> {
    let unpack = |packed: &[Lanes]| -> Vec<Lanes> {
        let entry = |a: usize, b: usize| packed[packed_index(a.max(b), a.min(b))];
        (0..size * size).map(|index| entry(index / size, index % size)).collect()
    };
    let outer = unpack(outer);
    let inner = unpack(inner);
    let mut product = Vec::with_capacity(packed_index(size, 0));
    let mut row_times_inner = Vec::with_capacity(size);
    for (a, row) in outer.chunks(size).enumerate() {
        row_times_inner.clear();
        row_times_inner.extend(inner.chunks(size).map(|column| lane_dot(row, column)));
        let columns = outer.chunks(size).take(a + 1);
        product.extend(columns.map(|column| lane_dot(&row_times_inner, column)));
    }
    product
}
