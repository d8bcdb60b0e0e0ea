//! No bytes make the model loader panic or hang, and neither does using a model that it accepts.

#![no_main]

use latentkit::faer::Mat;
use latentkit::{Catalogue, Context, Frame, Model, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The checksum would turn away nearly every mutation, and a file may come without one.
    let text = String::from_utf8_lossy(bytes).replace("\"checksum\":\"", "\"ignored\":\"");
    let Ok(model) = Model::from_json(text.as_bytes(), &Catalogue::default()) else { return };
    let context = &Context::default().with_threads(1);
    // A model with offsets takes one column more.
    for d in [0, 1].map(|more| model.variables().len() + more) {
        let mut values = Mat::from_fn(2, d, |i, j| ((i + j) % 2) as f64);
        if bytes.len() % 2 == 0 {
            values[(0, 0)] = f64::NAN;
        }
        let Ok(rows) = model.prepare(Source::new(Frame::new(values.as_ref())), context) else {
            continue;
        };
        assert!(model.scores(&rows, context).ok().is_none_or(|scores| scores.nrows() == 2));
        drop((model.fitted(&rows, context), model.predict(&rows)));
    }
});
