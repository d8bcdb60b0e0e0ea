//! The numerics shared by the estimators. Nothing here knows of any one of them.

pub(crate) mod bivariate_normal;
pub(crate) mod centred;
#[allow(dead_code)]
pub(crate) mod distinct_rows;
pub(crate) mod eigenpairs;
pub(crate) mod gram;
pub(crate) mod indexed;
pub(crate) mod lanczos;
pub(crate) mod lane_products;
pub(crate) mod lanes;
#[allow(dead_code)]
pub(crate) mod lbfgs;
pub mod linalg;
pub(crate) mod minimise;
#[allow(dead_code)]
pub(crate) mod multistart;
pub(crate) mod order;
pub(crate) mod panel;
pub(crate) mod regression;
pub(crate) mod smooth_loss;
pub(crate) mod sparse_operator;
pub(crate) mod stored;
#[allow(dead_code)]
pub(crate) mod vector;

// Until every caller is converted.
#[allow(unused_imports)]
pub(crate) mod reductions {
    pub(crate) use super::vector::{simd_dot as dot, simd_max as largest};
}
#[allow(unused_imports)]
pub(crate) mod shifted {
    pub(crate) use super::indexed::partition_rows as parts_of;
    pub(crate) use super::sparse_operator::SparseMinusLowRank as Shifted;
}
#[allow(dead_code)]
impl sparse_operator::SparseMinusLowRank<'_> {
    pub(crate) fn leading(
        &self,
        wanted: usize,
        tolerance: f64,
        context: &crate::core::Context,
    ) -> crate::core::Result<eigenpairs::IterativeEigenpairs> {
        self.leading_eigenpairs(wanted, tolerance, context)
    }
}
#[allow(dead_code)]
impl lane_products::ColumnSums {
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.merge(other)
    }
}
