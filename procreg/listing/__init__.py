"""Labels, number formats and order for the typed results of the fit stage. It computes no statistic."""
