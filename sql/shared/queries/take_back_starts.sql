UPDATE pgqueue.rate_start AS recorded SET jobs = recorded.jobs - unused.jobs
FROM @rows(unused, scope text, name text, grp text, slot bigint, jobs integer)
WHERE recorded.scope = unused.scope AND recorded.name = unused.name AND recorded.grp = unused.grp
    AND recorded.slot = unused.slot AND recorded.jobs >= unused.jobs
