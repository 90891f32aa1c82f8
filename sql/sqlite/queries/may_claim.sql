SELECT 1
WHERE (SELECT counter = :rules FROM pgqueue.gate WHERE scope = 'rules' AND name = '2')
    AND (SELECT NOT lost FROM pgqueue.worker WHERE id = :worker)
