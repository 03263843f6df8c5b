"""The hard rules of the default scheduler, one to a file. `scheduler.FILTERS` lists them."""
