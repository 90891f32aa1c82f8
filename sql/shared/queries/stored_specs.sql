SELECT name, spec FROM pgqueue.schedule WHERE name > :after AND next_at + 0 IS NOT NULL ORDER BY name LIMIT :limit
