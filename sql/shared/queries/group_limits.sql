SELECT topic, name, value FROM pgqueue.rule
WHERE topic IN ('kind', 'queue') AND name LIKE :limit_of_a_group
    AND substr(name, length(name) + 1 - length(CAST(:ending AS text))) = :ending
ORDER BY topic, name LIMIT :limit OFFSET :offset
