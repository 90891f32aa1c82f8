-- Within a minute, since a name may have been used before.
UPDATE pgqueue.ended_worker SET exit = :exit
WHERE name = :name AND ended_at > pgqueue.now() - 60000000 AND ending <> 'stopped' AND exit IS NULL
