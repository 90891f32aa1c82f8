-- A job that the index has not reached is left to the leader, which fills it in the order of the ids.
INSERT INTO pgqueue.tag (tag, id)
SELECT value, :id FROM json_each(:tags) WHERE :id <= (SELECT max(id) FROM pgqueue.tag)
