"""The experiments of Raykar et al. (JMLR 2010) and of Raykar and Agrawal (AISTATS 2014)."""
