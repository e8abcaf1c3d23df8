"""One pod from admission to removal: observe, plan, act, report."""
