"""The record of a fit, which is plain data, with its predictions, its file, its summary and its plots."""
