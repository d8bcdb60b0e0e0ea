//! The papers that the built-in estimators come from.

pub(crate) const PEARSON: &str = "K. Pearson (1901). On lines and planes of closest fit to systems of points in space. Philosophical Magazine 2(11), 559–572.";
pub(crate) const DEPENDENT_REDUCTION: &str =
    "N. Srebro and T. Jaakkola (2003). Linear dependent dimensionality reduction. NIPS.";
pub(crate) const LAPLACE_APPROXIMATION: &str = "J. Niku, W. Brooks, R. Herliansyah, F. K. C. Hui, S. Taskinen and D. I. Warton (2019). Efficient estimation of generalized linear latent variable models. PLOS ONE 14(5), e0216129.";
pub(crate) const VARIATIONAL_APPROXIMATION: &str = "F. K. C. Hui, D. I. Warton, J. T. Ormerod, V. Haapaniemi and S. Taskinen (2017). Variational approximations for generalized linear latent variable models. Journal of Computational and Graphical Statistics 26(1), 35–43.";
pub(crate) const HETERO_PCA: &str = "A. R. Zhang, T. T. Cai and Y. Wu (2022). Heteroskedastic PCA: algorithm, optimality, and applications. Annals of Statistics 50(1), 53–80.";
pub(crate) const DEFLATED_HETERO_PCA: &str = "Y. Zhou and Y. Chen (2025). Deflated HeteroPCA: overcoming the curse of ill-conditioning in heteroskedastic PCA. Annals of Statistics 53(1), 91–116.";
pub(crate) const DIAGONAL_DELETION: &str = "C. Cai, G. Li, Y. Chi, H. V. Poor and Y. Chen (2021). Subspace estimation from unbalanced and incomplete data matrices: ℓ2,∞ statistical guarantees. Annals of Statistics 49(2), 944–967.";
pub(crate) const WEIGHTED_LOW_RANK: &str =
    "N. Srebro and T. Jaakkola (2003). Weighted low-rank approximations. ICML, 720–727.";
pub(crate) const EXPONENTIAL_PCA: &str = "M. Collins, S. Dasgupta and R. E. Schapire (2001). A generalization of principal components analysis to the exponential family. NIPS.";
pub(crate) const MARGINAL_LIKELIHOOD: &str = "R. D. Bock and M. Aitkin (1981). Marginal maximum likelihood estimation of item parameters: application of an EM algorithm. Psychometrika 46(4), 443–459.";
pub(crate) const FIXED_POINT_ICA: &str = "A. Hyvärinen (1999). Fast and robust fixed-point algorithms for independent component analysis. IEEE Transactions on Neural Networks 10(3), 626–634.";
pub(crate) const SUPERVISED_IDENTIFICATION: &str = "K. Ahuja, D. Mahajan, V. Syrgkanis and I. Mitliagkas (2022). Towards efficient representation identification in supervised learning. CLeaR.";
pub(crate) const SPARSE_TASKS: &str = "S. Lachapelle, T. Deleu, D. Mahajan, I. Mitliagkas, Y. Bengio, S. Lacoste-Julien and Q. Bertrand (2023). Synergies between disentanglement and sparsity: generalization and identifiability in multi-task learning. ICML, 18171–18206.";
pub(crate) const INDEPENDENT_SUPPORT: &str = "K. Ahuja, D. Mahajan, Y. Wang and Y. Bengio (2023). Interventional causal representation learning. ICML, 372–407.";
