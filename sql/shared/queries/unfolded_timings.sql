SELECT at, body FROM (
    SELECT at, body, sum(@bytes(body)) OVER (ORDER BY id DESC) - @bytes(body) AS bytes_before
    FROM pgqueue.timing ORDER BY id DESC LIMIT :limit
) AS newest
WHERE bytes_before < :bytes AND at >= :since
