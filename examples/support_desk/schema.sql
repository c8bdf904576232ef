CREATE TABLE orders (id INTEGER PRIMARY KEY, shop TEXT, customer TEXT, item TEXT, status TEXT);
INSERT INTO orders VALUES (7, 'acme', 'ada', 'kettle', 'paid'), (8, 'globex', 'bob', 'lamp', 'paid');
