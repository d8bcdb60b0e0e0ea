//! Chooses colours that can be told apart, and the greys that replace them.

use latentkit_studies::figure_options::Colour;

const fn rgb(code: u32) -> Colour {
    let [_, red, green, blue] = code.to_be_bytes();
    Colour([red, green, blue])
}

/// Okabe and Ito's palette for colour-blind readers without its yellow, then a grey and five more for many groups.
#[rustfmt::skip]
pub(crate) const COLOURS: [Colour; 13] = [
    rgb(0xd55e00), rgb(0x0072b2), rgb(0x009e73), rgb(0xcc79a7), rgb(0x000000), rgb(0xe69f00), rgb(0x56b4e9),
    rgb(0x777777), rgb(0x882255), rgb(0xaacc22), rgb(0x6633ee), rgb(0x44ddbb), rgb(0x774411),
];

/// The colours of the built-in estimators. Those that studies compare with each other are far apart.
#[rustfmt::skip]
const ESTIMATOR_COLOURS: [(&str, u32); 16] = [
    ("pca", 0xd55e00), ("variance-ignoring", 0x0072b2), ("wlra", 0x009e73), ("mixture", 0xcc79a7),
    ("laplace", 0xe69f00), ("logistic", 0x882255), ("poisson", 0x999933), ("marginal", 0x332288),
    ("fastica", 0x56b4e9), ("erm", 0xaa4499), ("erm-pca", 0xddaa33), ("erm-ica", 0x117733),
    ("ic-erm", 0x000000), ("erm-sparse", 0xcc3311), ("erm-support", 0x004488), ("null-encoder", 0x777777),
];

/// Two colours at less than this [`distance`] look alike on a thin line.
const MIN_DISTANCE: f64 = 110.0;

/// The lightest grey that prints clearly, from 0 for black to 255 for white.
const LIGHTEST_GREY: f64 = 160.0;

/// The colour that the built-in estimator `id` has in every study.
pub(crate) fn estimator_colour(id: &str) -> Option<Colour> {
    ESTIMATOR_COLOURS.iter().find(|(name, _)| *name == id).map(|&(_, code)| rgb(code))
}

/// How different two colours look, from 0 to 765: a Euclidean distance with the weights 3, 4 and 2.
fn distance(Colour(a): Colour, Colour(b): Colour) -> f64 {
    let square = |channel: usize| f64::from(a[channel].abs_diff(b[channel])).powi(2);
    (3.0 * square(0) + 4.0 * square(1) + 2.0 * square(2)).sqrt()
}

/// Gives each curve a colour. One that the user has `chosen` stands, and a curve's `usual` one
/// stands unless it looks like another's. The others get the first of [`COLOURS`] that looks like
/// none so far, or else the colour that is furthest from them all.
pub(crate) fn distinct_colours(chosen: &[Option<Colour>], usual: &[Option<Colour>]) -> Vec<Colour> {
    let mut colours = chosen.to_vec();
    let clearance = |colours: &[Option<Colour>], new: Colour| {
        colours.iter().flatten().map(|&other| distance(new, other)).fold(f64::INFINITY, f64::min)
    };
    for (index, usual) in usual.iter().enumerate() {
        let clear = usual.filter(|&usual| clearance(&colours, usual) >= MIN_DISTANCE);
        colours[index] = colours[index].or(clear);
    }
    // These levels leave out the colours that are too pale for white paper.
    let levels = [0, 70, 140, 210];
    let grid = (0..63).map(|code| Colour([code / 16, code / 4 % 4, code % 4].map(|at| levels[at])));
    for index in 0..colours.len() {
        let room = |colour: &Colour| clearance(&colours, *colour);
        let colour = colours[index]
            .or_else(|| COLOURS.into_iter().find(|colour| room(colour) >= MIN_DISTANCE))
            .or_else(|| grid.clone().max_by(|a, b| room(a).total_cmp(&room(b))));
        colours[index] = colour;
    }
    colours.into_iter().flatten().collect()
}

/// Replaces distinct `colours` by evenly spaced greys, in the order of their luma.
pub(super) fn greys(colours: &[Colour]) -> Vec<Colour> {
    let luma = |&Colour(colour): &Colour| {
        let [red, green, blue] = colour.map(u32::from);
        (299 * red + 587 * green + 114 * blue, colour)
    };
    // Two colours need not span the whole range to differ.
    let step = LIGHTEST_GREY / (colours.len() as f64 - 1.0).max(1.1);
    let grey = |colour: &Colour| {
        let darker = colours.iter().filter(|other| luma(other) < luma(colour)).count();
        Colour([(step * darker as f64) as u8; 3])
    };
    colours.iter().map(grey).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twenty_curves_get_colours_that_differ_and_a_chosen_one_stands() {
        let mut usual: Vec<_> =
            ESTIMATOR_COLOURS.iter().map(|&(_, code)| Some(rgb(code))).collect();
        usual.resize(20, None);
        let mut chosen = vec![None; 20];
        chosen[19] = usual[0];
        let colours = distinct_colours(&chosen, &usual);
        assert_eq!([Some(colours[1]), Some(colours[19])], [usual[1], usual[0]]);
        for (index, &colour) in colours.iter().enumerate() {
            assert!(colours[..index].iter().all(|&other| distance(colour, other) >= MIN_DISTANCE));
        }
    }
}
