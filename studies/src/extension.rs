//! Whether the rows of one design are rows of another, so that a run can take them over.

use std::collections::HashMap;

use crate::design::{Arm, Cell, Design, Unit};
use crate::manifest::Manifest;
use crate::results::{Outcome, Outcomes};

/// Where a cell of an earlier design stands in a later one, and where each of its estimators does.
pub(crate) struct Moved {
    pub cell: usize,
    /// `None` for one that has no stored row.
    pub arms: Vec<Option<usize>>,
}

impl Design {
    /// The place here of each cell of `earlier` that has `stored` rows, or why those are not all rows of this design.
    ///
    /// Only what is stored binds a new run, and not what was planned.
    pub(crate) fn takes_over(
        &self,
        earlier: &Self,
        stored: &Outcomes,
    ) -> Result<HashMap<usize, Moved>, String> {
        self.measures_like(earlier)?;
        let index: HashMap<_, _> = self
            .cells
            .iter()
            .zip(0..)
            .map(|(cell, at)| ((&cell.scenario, &cell.point), at))
            .collect();
        let mut places: HashMap<usize, Moved> = HashMap::new();
        for (unit, outcomes) in stored {
            let old = &earlier.cells[unit.cell];
            let &at = index
                .get(&(&old.scenario, &old.point))
                .ok_or_else(|| format!("it also has `{}`", old.label()))?;
            let (new, is_first) = (&self.cells[at], !places.contains_key(&unit.cell));
            let moved = places
                .entry(unit.cell)
                .or_insert(Moved { cell: at, arms: vec![None; outcomes.len()] });
            if is_first && !new.draws_like(old) {
                return Err(format!("the data model of `{}` differs", new.label()));
            }
            for ((place, arm), _) in moved
                .arms
                .iter_mut()
                .zip(&old.estimators)
                .zip(outcomes)
                .filter(|((place, _), outcome)| place.is_none() && outcome.is_done())
            {
                *place = Some(new.place_of(arm)?);
            }
            if !new.sizes.contains(&unit.n) {
                return Err(format!("it also has n = {}", unit.n));
            } else if !new.has(unit.n, unit.replicate) {
                return Err(format!(
                    "it has more or other replicates, {} in all",
                    old.replicate_count()
                ));
            }
        }
        Ok(places)
    }

    fn measures_like(&self, earlier: &Self) -> Result<(), String> {
        let code = |design: &Self| {
            design
                .metrics
                .iter()
                .map(|metric| (metric.name.clone(), metric.fingerprint.clone()))
                .collect::<Vec<_>>()
        };
        let is_of_cells = |design: &Self, name: &&String| {
            design.cells.iter().any(|cell| cell.point.iter().any(|own| own.0 == **name))
        };
        let references = self.reference.iter().zip(&earlier.reference);
        let whole = [
            (self.name == earlier.name, format!("it is of the study `{}`", earlier.name)),
            (self.seed == earlier.seed, format!("its seed is {}", earlier.seed)),
            (code(self) == code(earlier), "its metrics differ".to_owned()),
            (
                (&self.estimands, self.keeps_estimates)
                    == (&earlier.estimands, earlier.keeps_estimates),
                "it keeps other estimates".to_owned(),
            ),
            (self.align == earlier.align, "its `align` differs".to_owned()),
            (
                earlier
                    .swept
                    .iter()
                    .filter(|name| is_of_cells(earlier, name))
                    .all(|name| self.swept.contains(name)),
                "it sweeps other parameters".to_owned(),
            ),
            (
                self.reference.is_some() == earlier.reference.is_some()
                    && references.into_iter().all(|(a, b)| a.fits_like(b)),
                "its reference estimator differs".to_owned(),
            ),
        ];
        whole.into_iter().find(|(same, _)| !same).map_or(Ok(()), |(_, difference)| Err(difference))
    }

    /// Why `other` does not plan the very same rows, if it does not.
    pub(crate) fn difference_in_plan(&self, other: &Self) -> Option<String> {
        let is_same = |(a, b): (&Cell, &Cell)| {
            let fits_like = a.estimators.len() == b.estimators.len()
                && a.estimators.iter().zip(&b.estimators).all(|(a, b)| a.fits_like(b));
            (&a.scenario, &a.point, &a.sizes, &a.replicates)
                == (&b.scenario, &b.point, &b.sizes, &b.replicates)
                && a.draws_like(b)
                && fits_like
        };
        let is_same = self.swept == other.swept
            && self.cells.len() == other.cells.len()
            && self.cells.iter().zip(&other.cells).all(is_same);
        self.measures_like(other).err().or((!is_same)
            .then(|| "it has other sizes, replicates, scenarios or estimators".to_owned()))
    }
}

impl Manifest {
    /// The `stored` outcomes of `earlier` in their places in this run, or why it cannot take them over.
    pub(crate) fn continues(&self, earlier: &Self, stored: Outcomes) -> Result<Outcomes, String> {
        let places = self.study.takes_over(&earlier.study, &stored)?;
        if earlier.program_version != self.program_version {
            return Err(format!(
                "it was run by latentkit {}, whose numbers may differ",
                earlier.program_version
            ));
        }
        match earlier.shard {
            Some(shard) if self.shard != earlier.shard => {
                return Err(format!("it is shard {shard}"));
            }
            None if self.shard.is_some() => return Err("it is a whole run, not a shard".to_owned()),
            Some(_) if self.study.difference_in_plan(&earlier.study).is_some() => {
                return Err("it is a shard of a smaller run, which cannot be extended; merge the shards, and extend the merged folder".to_owned());
            }
            _ => {}
        }
        let moved = |(unit, outcomes): (Unit, Vec<Outcome>)| {
            let place = &places[&unit.cell];
            let mut all = vec![Outcome::default(); self.study.cells[place.cell].estimators.len()];
            place
                .arms
                .iter()
                .zip(outcomes)
                .for_each(|(arm, outcome)| arm.iter().for_each(|&arm| all[arm] = outcome.clone()));
            (Unit { cell: place.cell, ..unit }, all)
        };
        Ok(stored.into_iter().map(moved).collect())
    }
}

impl Cell {
    /// Under `per_n` the rank and the columns follow the largest size, and say nothing of the others.
    fn draws_like(&self, other: &Self) -> bool {
        let is_same_rank = self.rank == other.rank || self.per_n.contains_key("rank");
        (&self.model, &self.parameters, &self.fingerprint, &self.per_n)
            == (&other.model, &other.parameters, &other.fingerprint, &other.per_n)
            && is_same_rank
    }

    fn place_of(&self, old: &Arm) -> Result<usize, String> {
        self.estimators.iter().position(|arm| arm.fits_like(old)).ok_or_else(|| {
            match self.estimators.iter().any(|arm| {
                (&arm.id, &arm.command) == (&old.id, &old.command)
                    && arm.fingerprint != old.fingerprint
            }) {
                true => format!("the program behind `{}` has changed", old.id),
                false => format!(
                    "the estimators of `{}` lack `{}`, or its settings differ",
                    self.label(),
                    old.label()
                ),
            }
        })
    }
}
