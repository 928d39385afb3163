"""From what users pass to what a fit takes, with errors that name the cause."""
