-- A small shop: its tables are filled, indexed, reported on and tidied.

CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, city TEXT);
CREATE TABLE products(id INTEGER PRIMARY KEY, title TEXT, cents INTEGER, stock INTEGER);
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, product INTEGER,
                    quantity INTEGER CHECK (quantity > 0), note TEXT);
CREATE INDEX orders_by_customer ON orders(customer);
CREATE TRIGGER sell AFTER INSERT ON orders BEGIN
  UPDATE products SET stock = stock - new.quantity WHERE id = new.product;
END;
CREATE VIEW sales AS
  SELECT orders.id, customer, name, city, title, quantity, quantity * cents AS cents
  FROM orders JOIN customers ON customers.id = customer JOIN products ON products.id = product;
CREATE VIEW numbers AS
  WITH RECURSIVE counter(n, noise) AS (
    SELECT 1, 1 UNION ALL SELECT n + 1, noise * 48271 % 2147483647 FROM counter)
  SELECT n, noise FROM counter;

BEGIN;
INSERT INTO customers
  SELECT n, printf('customer %x', noise), 'city ' || (noise % 23) FROM numbers LIMIT 300;
INSERT INTO products
  SELECT n, printf('product %d', noise % 9973), noise % 5000 + 99, 1000 FROM numbers LIMIT 100;
INSERT INTO orders
  SELECT n, noise % 300 + 1, noise / 300 % 100 + 1, noise % 7 + 1, hex(noise)
  FROM numbers LIMIT 1200;
COMMIT;
CREATE INDEX orders_by_note ON orders(note, product);

SELECT city, count(*), sum(cents), max(title) FROM sales GROUP BY city ORDER BY 3 DESC, 1;
SELECT name, sum(cents) FROM sales GROUP BY name HAVING count(*) > 4 ORDER BY 2 DESC, 1 LIMIT 20;
SELECT count(DISTINCT product) FROM orders WHERE note LIKE '%3133%';
SELECT upper(name) FROM customers
  WHERE NOT EXISTS (SELECT 1 FROM orders WHERE customer = customers.id AND quantity > 5)
  ORDER BY 1;

UPDATE orders SET note = replace(note, '33', '-') WHERE quantity = 3;
DELETE FROM orders WHERE product IN (SELECT id FROM products WHERE cents < 900);
