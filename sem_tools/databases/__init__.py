"""From a database to side tables with keys, links and times; and from a question to labelled rows."""
