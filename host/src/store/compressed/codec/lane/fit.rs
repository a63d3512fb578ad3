//! Least-squares weights for the predictors. Only the encoder runs this, and any weights decode
//! exactly, so rounding here can cost bytes but never data.

use super::DOUBLED;

/// What a stored weight of 1 stands for.
const STEP: f32 = 1.0 / 128.0;

fn step_in_past(at: usize) -> f32 {
    if at < DOUBLED { STEP * 2.0 } else { STEP }
}

/// Added to the diagonal, in proportion, so that twin channels and pure tones get tame weights.
const RIDGE: f32 = 1e-5;

/// Predicts a signal from its own past, given its products with itself at lags 0 to `N`.
pub fn from_past<const N: usize>(lags: &[f32]) -> [i8; N] {
    // Levinson and Durbin's recursion, up to the highest order whose weights fit a byte.
    let mut weights = [0.0; N];
    let mut error = lags[0] * (1.0 + RIDGE) + 1.0;
    for order in 0..N {
        let explained: f32 = (0..order).map(|at| weights[at] * lags[order - at]).sum();
        let reflection = (lags[order + 1] - explained) / error;
        let mut next = weights;
        for at in 0..order {
            next[at] -= reflection * weights[order - 1 - at];
        }
        next[order] = reflection;
        if !(reflection.abs() < 1.0 && (0..N).all(|at| next[at].abs() < 127.0 * step_in_past(at))) {
            break;
        }
        weights = next;
        error *= 1.0 - reflection * reflection;
    }
    rounded(weights, step_in_past)
}

/// Predicts a signal from `N` others, given their products with each other and with it.
pub fn from_others<const N: usize>(mut among: [[f32; N]; N], mut with: [f32; N]) -> [i8; N] {
    for (at, row) in among.iter_mut().enumerate() {
        row[at] += row[at] * RIDGE + 1.0;
    }
    // Gauss and Jordan's elimination. The matrix is positive definite, so it needs no pivoting.
    for pivot in 0..N {
        let inverse = among[pivot][pivot].recip();
        among[pivot] = among[pivot].map(|value| value * inverse);
        with[pivot] *= inverse;
        for row in (0..N).filter(|&row| row != pivot) {
            let (factor, pivot_row) = (among[row][pivot], among[pivot]);
            for (value, above) in among[row].iter_mut().zip(pivot_row) {
                *value -= factor * above;
            }
            with[row] -= factor * with[pivot];
        }
    }
    match with.iter().all(|weight| weight.abs() < 1.5) {
        true => rounded(with, |_| STEP),
        false => [0; N],
    }
}

/// Passes each rounding error on to the next weight, which keeps their sum right.
fn rounded<const N: usize>(weights: [f32; N], step: impl Fn(usize) -> f32) -> [i8; N] {
    let mut owed = 0.0;
    std::array::from_fn(|at| {
        owed += weights[at];
        let steps = ((owed / step(at) + 0.5f32.copysign(owed)) as i8).max(-127);
        owed -= f32::from(steps) * step(at);
        steps
    })
}
