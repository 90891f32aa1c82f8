-- Children that no settler has seen yet are in the inbox already, but perhaps far back.
INSERT INTO pgqueue.settler_inbox (job_id)
SELECT child_id FROM pgqueue.edge WHERE parent_id @in(:ids) AND state = 'new'
