UPDATE pgqueue.gate SET counter = counter + :by WHERE scope = 'rules' AND name = '2' RETURNING counter
