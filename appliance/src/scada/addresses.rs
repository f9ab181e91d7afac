//! Sets of SCADA addresses.

use std::ops::RangeInclusive;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AddressSet {
    /// In order, and no two overlap or touch.
    ranges: Vec<RangeInclusive<u16>>,
}

impl AddressSet {
    pub fn ranges(&self) -> &[RangeInclusive<u16>] {
        &self.ranges
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn contains(&self, address: u16) -> bool {
        self.ranges.iter().any(|range| range.contains(&address))
    }
}

impl FromIterator<RangeInclusive<u16>> for AddressSet {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u16>>>(ranges: I) -> Self {
        let mut sorted: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        sorted.sort_by_key(|range| *range.start());
        let mut ranges: Vec<RangeInclusive<u16>> = Vec::new();
        for range in sorted {
            match ranges.last_mut() {
                Some(last) if *range.start() <= last.end().saturating_add(1) => {
                    *last = *last.start()..=*last.end().max(range.end());
                }
                _ => ranges.push(range),
            }
        }
        Self { ranges }
    }
}

/// As in `5, 10-12`.
impl std::fmt::Display for AddressSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words = self.ranges.iter().map(|range| match (range.start(), range.end()) {
            (start, end) if start == end => start.to_string(),
            (start, end) => format!("{start}-{end}"),
        });
        f.write_str(&words.collect::<Vec<_>>().join(", "))
    }
}

/// Who has each address. No address has two owners.
#[derive(Debug, Clone)]
pub struct AddressMap<T> {
    /// By first address: the last, and the owner.
    owners: std::collections::BTreeMap<u16, (u16, T)>,
}

impl<T> Default for AddressMap<T> {
    fn default() -> Self {
        Self { owners: Default::default() }
    }
}

impl<T: Copy> AddressMap<T> {
    /// If one of the addresses is taken, changes nothing and returns it with its owner.
    pub fn claim(&mut self, addresses: &AddressSet, owner: T) -> Result<(), (u16, T)> {
        if let Some(taken) = addresses.ranges.iter().find_map(|range| self.owner_within(range)) {
            return Err(taken);
        }
        self.owners.extend(addresses.ranges.iter().map(|r| (*r.start(), (*r.end(), owner))));
        Ok(())
    }

    pub fn owner(&self, address: u16) -> Option<T> {
        self.owner_within(&(address..=address)).map(|(_, owner)| owner)
    }

    fn owner_within(&self, range: &RangeInclusive<u16>) -> Option<(u16, T)> {
        let (&first, &(last, owner)) = self.owners.range(..=range.end()).next_back()?;
        (last >= *range.start()).then_some((first.max(*range.start()), owner))
    }
}
