"""Parameters, statistics, covariance families and regularisation. Nothing here sees a row."""
