//! No bytes make the model loader panic or hang, and neither does using a model that it accepts.

#![no_main]
#![allow(dead_code, reason = "the command line uses the rest of the model file")]

#[path = "../../src/model_file.rs"]
mod model_file;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::*;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The checksum would turn away nearly every mutation, and a file may come without one.
    let text = String::from_utf8_lossy(bytes).replace("\"checksum\":\"", "\"ignored\":\"");
    let Ok(model) = model_file::Model::from_json(text.as_bytes(), &Catalogue::default()) else {
        return;
    };
    let preparation = &model.description.preparation;
    let mut values = Mat::from_fn(2, preparation.variables.len(), |i, j| ((i + j) % 2) as f64);
    if bytes.len() % 2 == 0 {
        values[(0, 0)] = f64::NAN;
    }
    let mut rows = Data::new(values.as_ref()).unwrap();
    if preparation.offset.is_some() {
        rows = rows.with_offsets(&[0.0, 1.0]).unwrap();
    }
    assert!(model.scores(&rows).ok().is_none_or(|scores| scores.nrows() == 2));
    drop((model.fitted(&rows), model.fit.predict(&rows)));
});
