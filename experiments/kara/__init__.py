"""The experiments of Kara's thesis (Boğaziçi University, 2018)."""
