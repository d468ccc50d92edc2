"""Tests of a fit: lack of fit, outliers, and the ranges of tables. None of them fits again."""
