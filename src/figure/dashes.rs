//! Dashed lines for the PNG, where kuva would begin the pattern anew at each point of a curve.

use kuva::render::render::Primitive;

type Point = (f64, f64);

/// Longer than any dash, so that each is drawn whole, with the square ends of a dashed line.
const UNBROKEN: &str = "1000 1";

/// A dashed line as a line for each dash, and anything else as it is.
pub(super) fn cut(element: Primitive) -> Vec<Primitive> {
    let Primitive::PolyLine { points, stroke, stroke_width, stroke_dasharray: Some(pattern) } =
        &element
    else {
        return vec![element];
    };
    let lengths: Vec<f64> = pattern.split(' ').filter_map(|length| length.parse().ok()).collect();
    let line = |ends: [Point; 2]| Primitive::PolyLine {
        points: ends.to_vec(),
        stroke: stroke.clone(),
        stroke_width: *stroke_width,
        stroke_dasharray: Some(UNBROKEN.to_owned()),
    };
    strokes(points, &lengths).into_iter().map(line).collect()
}

/// The straight pieces of the dashes along `points`. The `lengths` are of a dash and a gap in turn.
fn strokes(points: &[Point], lengths: &[f64]) -> Vec<[Point; 2]> {
    let (mut strokes, mut part, mut left) = (Vec::new(), 0, lengths[0]);
    for pair in points.windows(2) {
        let ((x, y), (dx, dy)) = (pair[0], (pair[1].0 - pair[0].0, pair[1].1 - pair[0].1));
        let (length, mut done) = (dx.hypot(dy), 0.0);
        let at = |along: f64| (x + dx * along / length, y + dy * along / length);
        while done < length {
            let step = left.min(length - done);
            if part % 2 == 0 {
                strokes.push([at(done), at(done + step)]);
            }
            if step < left {
                left -= step;
                break;
            }
            (done, part) = (done + step, part + 1);
            left = lengths[part % lengths.len()];
        }
    }
    strokes
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_pattern_carries_on_over_short_segments_and_round_a_corner() {
        let found = super::strokes(&[(0.0, 0.0), (2.0, 0.0), (2.0, 2.0), (2.0, 6.0)], &[3.0, 2.0]);
        assert_eq!(
            found,
            [[(0.0, 0.0), (2.0, 0.0)], [(2.0, 0.0), (2.0, 1.0)], [(2.0, 3.0), (2.0, 6.0)]]
        );
    }
}
