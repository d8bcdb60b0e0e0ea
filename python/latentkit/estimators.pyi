# Written by `python -m latentkit._stubs`.
# fmt: off
import os
from collections.abc import Sequence
from typing import Literal

from numpy.random import Generator, RandomState

from ._abilities import Decodes, FitsCovariance, HasLikelihood, Reconstructs
from ._base import Estimator
from ._supervised import Supervised

__all__ = ["Estimator", "load", "PCA", "VarianceIgnoring", "HeteroPCA", "WLRA", "Mixture", "Laplace", "Logistic", "Poisson", "Marginal", "FastICA", "ERM", "ERMPCA", "ERMICA", "ERMSparse", "ERMSupport", "ICERM"]

def load(path: str | os.PathLike[str]) -> Estimator: ...

class PCA(Reconstructs, Decodes, HasLikelihood, FitsCovariance):
    """leading eigenvectors of the covariance"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        intercept: bool = True,
        whiten: bool = False,
        gaps: Literal["em", "pairwise", "em-always"] = 'em',
        standardize: bool = False,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        rotate: Literal["varimax", "oblimin"] | None = None,
        bootstrap: int | None = None,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class VarianceIgnoring(Reconstructs, Decodes, HasLikelihood, FitsCovariance):
    """least-squares factor analysis of the correlations or covariances (MINRES)"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        intercept: bool = True,
        correlation: bool = True,
        bounded: bool = True,
        scores: Literal["regression", "least-squares"] = 'regression',
        gaps: Literal["em", "pairwise", "em-always"] = 'em',
        polychoric: bool = False,
        starts: int | Literal["auto"] = 'auto',
        tolerance: float = 1e-07,
        max_iterations: int = 1000,
        standardize: bool = False,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        rotate: Literal["varimax", "oblimin"] | None = None,
        bootstrap: int | None = None,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class HeteroPCA(Reconstructs, Decodes, HasLikelihood, FitsCovariance):
    """PCA with the diagonal of the covariance imputed or deleted (HeteroPCA)"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        deflate: bool = True,
        iterations: int | Literal["auto"] = 'auto',
        signed: bool = True,
        intercept: bool = True,
        scores: Literal["regression", "least-squares"] = 'regression',
        gaps: Literal["em", "pairwise", "em-always"] = 'em',
        tolerance: float = 1e-07,
        max_iterations: int = 1000,
        standardize: bool = False,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        rotate: Literal["varimax", "oblimin"] | None = None,
        bootstrap: int | None = None,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class WLRA(Reconstructs, Decodes):
    """least squares with cell weights and missing cells"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        intercept: bool = True,
        ridge: float | Literal["fading", "auto", "held-out"] = 'fading',
        posterior: bool | Literal["auto"] = 'auto',
        row_intercepts: bool | Literal["auto"] = 'auto',
        intercept_ridge: float | Literal["auto"] = 'auto',
        solver: Literal["descent", "alternating", "em"] = 'descent',
        starts: int | Literal["auto"] = 'auto',
        random_start: bool = False,
        tolerance: float | Literal["auto"] = 'auto',
        max_iterations: int = 2000,
        standardize: bool = False,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        rotate: Literal["varimax", "oblimin"] | None = None,
        bootstrap: int | None = None,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class Mixture(Reconstructs, Decodes):
    """maximum likelihood under heavy-tailed, Gaussian-mixture noise"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        intercept: bool = True,
        ridge: float | Literal["fading", "auto", "held-out"] = 'fading',
        posterior: bool | Literal["auto"] = 'auto',
        components: int = 2,
        free_means: bool = False,
        floor: float | Literal["auto"] = 'auto',
        deviations: Sequence[float] = (),
        proportions: Sequence[float] = (),
        means: Sequence[float] = (),
        starts: int | Literal["auto"] = 'auto',
        tolerance: float = 1e-08,
        max_iterations: int = 2000,
        standardize: bool = False,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        rotate: Literal["varimax", "oblimin"] | None = None,
        bootstrap: int | None = None,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class Laplace(Reconstructs, Decodes):
    """least absolute error, which resists outlying cells"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        intercept: bool = True,
        ridge: float | Literal["fading", "auto", "held-out"] = 'fading',
        posterior: bool | Literal["auto"] = 'auto',
        starts: int | Literal["auto"] = 'auto',
        tolerance: float = 1e-07,
        max_iterations: int = 2000,
        standardize: bool = False,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        rotate: Literal["varimax", "oblimin"] | None = None,
        bootstrap: int | None = None,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class Logistic(Reconstructs, Decodes):
    """low-rank logits for binary data, by joint maximum likelihood"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        intercept: bool = True,
        ridge: float | Literal["fading", "auto", "held-out"] = 'auto',
        posterior: bool | Literal["auto"] = 'auto',
        starts: int | Literal["auto"] = 'auto',
        tolerance: float = 1e-10,
        max_iterations: int = 1000,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        rotate: Literal["varimax", "oblimin"] | None = None,
        bootstrap: int | None = None,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class Poisson(Reconstructs, Decodes):
    """low-rank log means for counts, by joint maximum likelihood"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        intercept: bool = True,
        ridge: float | Literal["fading", "auto", "held-out"] = 'auto',
        offset: str = 'auto',
        posterior: bool | Literal["auto"] = 'auto',
        starts: int | Literal["auto"] = 'auto',
        tolerance: float | Literal["auto"] = 'auto',
        max_iterations: int = 1000,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        rotate: Literal["varimax", "oblimin"] | None = None,
        bootstrap: int | None = None,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class Marginal(Reconstructs, Decodes, HasLikelihood):
    """marginal maximum likelihood for items, counts and measurements, with a normal or learned latent"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        family: Literal["auto", "bernoulli", "poisson", "ordinal", "negative-binomial", "gaussian", "laplace", "mixture", "by-column", "binary"] | Sequence[str] = 'auto',
        latent: Literal["normal", "learned", "independent", "auto"] = 'auto',
        prior: float | Literal["auto", "none"] = 'auto',
        approximation: Literal["none", "laplace", "variational"] = 'none',
        offset: str = 'none',
        components: int = 2,
        rotate_on: Literal["slopes", "standardized", "auto"] = 'auto',
        starts: int | Literal["auto"] = 'auto',
        tolerance: float = 0.0001,
        max_iterations: int = 5000,
        max_nodes: int = 40000,
        standardize: bool = False,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        rotate: Literal["varimax", "oblimin"] | None = None,
        bootstrap: int | None = None,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class FastICA(Reconstructs, Decodes):
    """independent components by FastICA, with an adaptive or a fixed contrast"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: Literal["symmetric", "deflation"] = 'symmetric',
        contrast: Literal["adaptive", "logcosh", "exp", "cube"] = 'adaptive',
        correlation: bool | Literal["auto"] = 'auto',
        starts: int | Literal["auto"] = 'auto',
        tolerance: float | Literal["auto"] = 'auto',
        max_iterations: int = 2000,
        standardize: bool = False,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        rotate: Literal["varimax", "oblimin"] | None = None,
        bootstrap: int | None = None,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class ERM(Supervised):
    """the last hidden layer of a network trained on the labels"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        task: Literal["auto", "regression", "classification"] = 'auto',
        widths: Sequence[int] = (100,),
        slope: float = 0.5,
        epochs: int | None = None,
        learning_rate: float | None = None,
        halve_every: int | None = None,
        batch_size: int = 512,
        momentum: float = 0.9,
        weight_decay: float = 0.0005,
        validation: float = 0.2,
        standardize: bool = True,
        target_scale: float = 25.0,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        classes: bool = False,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class ERMPCA(Supervised):
    """erm, then the principal components of its representation"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        task: Literal["auto", "regression", "classification"] = 'auto',
        widths: Sequence[int] = (100,),
        slope: float = 0.5,
        epochs: int | None = None,
        learning_rate: float | None = None,
        halve_every: int | None = None,
        batch_size: int = 512,
        momentum: float = 0.9,
        weight_decay: float = 0.0005,
        validation: float = 0.2,
        standardize: bool = True,
        target_scale: float = 25.0,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        classes: bool = False,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class ERMICA(Supervised):
    """erm, then the independent components of its representation"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        task: Literal["auto", "regression", "classification"] = 'auto',
        widths: Sequence[int] = (100,),
        slope: float = 0.5,
        epochs: int | None = None,
        learning_rate: float | None = None,
        halve_every: int | None = None,
        batch_size: int = 512,
        momentum: float = 0.9,
        weight_decay: float = 0.0005,
        validation: float = 0.2,
        standardize: bool = True,
        target_scale: float = 25.0,
        starts: int = 2,
        tolerance: float = 1e-08,
        max_iterations: int = 2000,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        classes: bool = False,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class ERMSparse(Supervised):
    """erm, then the basis in which each task uses the fewest latents"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        task: Literal["auto", "regression", "classification"] = 'auto',
        widths: Sequence[int] = (100,),
        slope: float = 0.5,
        epochs: int | None = None,
        learning_rate: float | None = None,
        halve_every: int | None = None,
        batch_size: int = 512,
        momentum: float = 0.9,
        weight_decay: float = 0.0005,
        validation: float = 0.2,
        standardize: bool = True,
        target_scale: float = 25.0,
        starts: int = 30,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        classes: bool = False,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class ERMSupport(Supervised):
    """erm, then the basis in which the rows have the smallest bounding box"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        task: Literal["auto", "regression", "classification"] = 'auto',
        widths: Sequence[int] = (100,),
        slope: float = 0.5,
        epochs: int | None = None,
        learning_rate: float | None = None,
        halve_every: int | None = None,
        batch_size: int = 512,
        momentum: float = 0.9,
        weight_decay: float = 0.0005,
        validation: float = 0.2,
        standardize: bool = True,
        target_scale: float = 25.0,
        starts: int = 3,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        classes: bool = False,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class ICERM(Supervised, Decodes):
    """an invertible encoder trained for the labels and for independence at once"""
    def __init__(
        self,
        n_components: int | None = None,
        *,
        task: Literal["auto", "regression", "classification"] = 'auto',
        lambda_: float = 1.0,
        labels: bool = True,
        single_task: bool = False,
        layer: Literal["auto", "bends", "curves", "couplings"] = 'auto',
        depth: int | None = None,
        max_depth: int = 12,
        tolerance: float = 0.004,
        starts: int | Literal["auto"] = 'auto',
        epochs: int | None = None,
        learning_rate: float = 0.05,
        batch_size: int = 256,
        noise: float = 0.05,
        autoencoder_widths: Sequence[int] = (96, 96),
        autoencoder_starts: int = 8,
        autoencoder_steps: int | None = None,
        validation: float = 0.2,
        standardize: bool = False,
        scale_totals: float | None = None,
        log1p: bool = False,
        most_variable: int | None = None,
        levels: Sequence[object] | None = None,
        as_is: bool = False,
        absent: Literal["zero", "missing"] = 'zero',
        classes: bool = False,
        refits: int | None = None,
        random_state: int | RandomState | Generator | None = 0,
        n_jobs: int | None = None,
    ) -> None: ...
