//! The hot kernels, and the machine's limits that the fits are compared with.

use std::cell::LazyCell;
use std::hint::black_box;

use criterion::{Criterion, Throughput};
use latentkit::Data;
use latentkit::faer::linalg::matmul::matmul;
use latentkit::faer::{Accum, Mat, Par};
use latentkit_estimators::internal::kernels;

/// Matrices of this size stay in cache, and are large enough for faer's full rate.
const PRODUCT_SIZE: usize = 384;

/// A column of this length stays in the first-level cache.
const KERNEL_ROWS: usize = 2048;

/// 256 MB, far more than any cache.
const MEMORY_ROWS: usize = 1 << 21;
const MEMORY_COLUMNS: usize = 16;

/// A matrix of small positive integers.
fn filled(rows: usize, columns: usize) -> Mat<f64> {
    Mat::from_fn(rows, columns, |i, j| 1.0 + ((i + 7 * j) % 13) as f64)
}

/// Measures the machine's peak rates of products, elementary functions and reading memory.
pub fn limits(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("limits");
    let size = PRODUCT_SIZE;
    group.throughput(Throughput::Elements(2 * size.pow(3) as u64));
    let double = filled(size, size);
    let mut double_product = Mat::zeros(size, size);
    group.bench_function("product-f64", |bencher| {
        bencher
            .iter(|| matmul(&mut double_product, Accum::Replace, &double, &double, 1.0, Par::Seq))
    });
    let single = Mat::<f32>::ones(size, size);
    let mut single_product = Mat::zeros(size, size);
    group.bench_function("product-f32", |bencher| {
        bencher
            .iter(|| matmul(&mut single_product, Accum::Replace, &single, &single, 1.0, Par::Seq))
    });

    let points = filled(KERNEL_ROWS, 1);
    let mut results = vec![0.0; KERNEL_ROWS];
    group.throughput(Throughput::Elements(KERNEL_ROWS as u64));
    for name in kernels::ELEMENTARY {
        group.bench_function(name, |bencher| {
            bencher
                .iter(|| kernels::elementary(name, black_box(points.col_as_slice(0)), &mut results))
        });
    }

    let large = LazyCell::new(|| filled(MEMORY_ROWS, MEMORY_COLUMNS));
    group.throughput(Throughput::Bytes(8 * (MEMORY_ROWS * MEMORY_COLUMNS) as u64));
    group.bench_function("memory-read", |bencher| {
        let large = &*large;
        bencher.iter(|| large.sum());
    });
}

/// Times the shared kernels on data that stays in cache.
pub fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("kernels");
    let values = filled(KERNEL_ROWS, 16);
    group.throughput(Throughput::Elements(KERNEL_ROWS as u64 * 16));
    group.bench_function("column-summaries", |bencher| {
        bencher.iter(|| Data::new(black_box(values.as_ref())).map(|data| data.missing_cells()))
    });
    group.bench_function("centred-gram", |bencher| {
        bencher.iter(|| kernels::centred_gram(values.as_ref(), &[7.0; 16]))
    });

    let points = values.col_as_slice(0);
    let mut results = vec![0.0; KERNEL_ROWS];
    group.throughput(Throughput::Elements(KERNEL_ROWS as u64));
    for (path, scalar) in [("vector", false), ("scalar", true)] {
        group.bench_function(format!("softplus-{path}"), |bencher| {
            bencher.iter(|| kernels::softplus(scalar, black_box(points), &mut results))
        });
    }
    group.bench_function("softplus-std", |bencher| {
        bencher.iter(|| {
            results
                .iter_mut()
                .zip(black_box(points))
                .for_each(|(result, x)| *result = (1.0 + x.exp()).ln())
        });
    });
}
