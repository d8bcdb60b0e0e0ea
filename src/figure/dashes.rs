//! Splits dashed lines for the PNG renderer, which would restart the pattern at each point of a curve.

use kuva::render::render::Primitive;

use super::axis::Point;

/// A pattern whose dash is longer than any of ours. A piece drawn with it is solid, but keeps the
/// square ends of a dash.
const SOLID_PATTERN: &str = "1000 1";

/// Replaces a dashed line by one line for each dash. Any other element is returned unchanged.
pub(super) fn split_dashes(element: Primitive) -> Vec<Primitive> {
    let Primitive::PolyLine { points, stroke, stroke_width, stroke_dasharray: Some(pattern) } =
        &element
    else {
        return vec![element];
    };
    let pattern: Vec<f64> = pattern.split(' ').filter_map(|length| length.parse().ok()).collect();
    let line = |ends: [Point; 2]| Primitive::PolyLine {
        points: ends.to_vec(),
        stroke: stroke.clone(),
        stroke_width: *stroke_width,
        stroke_dasharray: Some(SOLID_PATTERN.to_owned()),
    };
    dash_segments(points, &pattern).into_iter().map(line).collect()
}

/// Returns the inked segments of a polyline. The `pattern` alternates the lengths of dashes and spaces.
fn dash_segments(points: &[Point], pattern: &[f64]) -> Vec<[Point; 2]> {
    let mut segments = Vec::new();
    let mut pattern_index = 0;
    // The length of the current dash or space that is still to be covered.
    let mut remaining = pattern[0];
    for &[(x, y), (next_x, next_y)] in points.array_windows() {
        let dx = next_x - x;
        let dy = next_y - y;
        let length = dx.hypot(dy);
        let point_at = |distance: f64| (x + dx * distance / length, y + dy * distance / length);
        let mut covered = 0.0;
        while covered < length {
            let step = remaining.min(length - covered);
            if pattern_index % 2 == 0 {
                segments.push([point_at(covered), point_at(covered + step)]);
            }
            if step < remaining {
                remaining -= step;
                break;
            }
            covered += step;
            pattern_index += 1;
            remaining = pattern[pattern_index % pattern.len()];
        }
    }
    segments
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_pattern_continues_over_short_segments_and_round_a_corner() {
        let polyline = [(0.0, 0.0), (2.0, 0.0), (2.0, 2.0), (2.0, 6.0)];
        assert_eq!(
            super::dash_segments(&polyline, &[3.0, 2.0]),
            [[(0.0, 0.0), (2.0, 0.0)], [(2.0, 0.0), (2.0, 1.0)], [(2.0, 3.0), (2.0, 6.0)]]
        );
    }
}
