UPDATE pgqueue.action_log SET outcome = :outcome WHERE id = :id AND outcome IS NULL
