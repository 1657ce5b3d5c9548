"""Low-rank completion: an entry is a row's offset + a column's offset + a product of factors.

A *node* is a row or a column. Its *latent* vector is its offset followed by its factors, and its
*regressors*, which multiply a partner's latent vector, are a 1 followed by its factors. Rows are
streamed in blocks; columns, which the engine makes the shorter side, are updated from sums.
"""
