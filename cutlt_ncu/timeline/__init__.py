"""Read whole-program timelines, and find where their time goes."""
