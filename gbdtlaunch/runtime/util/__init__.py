"""General helpers, which the rest of gbdtlaunch uses too."""
