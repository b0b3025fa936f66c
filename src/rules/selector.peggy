// JMS message selectors, read into JsonLogic. Types are checked afterwards, by the same code for both languages.
// No rule parses the same text twice, so parsing takes linear time.
{
  const at = (node) => options.mark(node, offset());
  const negated = (not, node) => (not ? at({ '!': [node] }) : node);
  const joined = (operator, head, tail) => (tail.length ? at({ [operator]: [head, ...tail] }) : head);
  const folded = (head, tail) => tail.reduce((left, [operator, right]) => at({ [operator]: [left, right] }), head);
}

Selector = _ @Or

Or = head:And tail:(OR @And)* { return joined('or', head, tail); }

And = head:Not tail:(AND @Not)* { return joined('and', head, tail); }

Not = nots:NOT* test:Test { return nots.reduce((node) => negated(true, node), test); }

Test = left:Sum finish:Predicate? { return finish ? finish(left) : left; }

Predicate
  = operator:Comparator right:Sum { return (left) => at({ [operator]: [left, right] }); }
  / IS not:NOT? NULL { return (left) => at({ [not ? '!==' : '===']: [left, null] }); }
  / not:NOT? finish:Range { return (left) => negated(not, finish(left)); }

Range
  = BETWEEN low:Sum AND high:Sum { return (left) => at({ '<=': [low, left, high] }); }
  / IN '(' _ items:Signed|1.., ',' _| ')' _ { return (left) => at({ in: [left, items] }); }
  / LIKE pattern:String escape:(ESCAPE @String)? {
      return (left) => at({ like: escape === null ? [left, pattern] : [left, pattern, escape] });
    }

Comparator "a comparison"
  = ('<>' / '!=') _ { return '!=='; }
  / ('==' / '=') _ { return '==='; }
  / @('<=' / '>=' / '<' / '>') _

Sum = head:Product tail:(@Plus @Product)* { return folded(head, tail); }

Product = head:Signed tail:(@Times @Signed)* { return folded(head, tail); }

Signed = signs:Plus* value:Primary {
  return signs.reduce(
    (node, sign) => (typeof node === 'number' ? (sign === '-' ? -node : node) : at({ [sign]: [node] })),
    value,
  );
}

Plus "arithmetic" = @[+-] _

Times "arithmetic" = @[*/%] _

Primary = '(' _ @Or ')' _ / Number / String / Boolean / Field

Number "a number" = digits:$(([0-9]+ ('.' [0-9]*)? / '.' [0-9]+) ([eE] [+-]? [0-9]+)?) End { return Number(digits); }

String "'text'"
  = "'" parts:($[^']+ / "''" { return "'"; })* "'" _ { return parts.join(''); }
  / '"' parts:($[^"]+ / '""' { return '"'; })* '"' _ { return parts.join(''); }

Boolean "TRUE or FALSE" = 'true'i End { return true; } / 'false'i End { return false; }

Field "a field" = !Keyword name:$('body.'? [A-Za-z_$] [A-Za-z0-9_$]*) _ { return at({ var: name }); }

Keyword = AND / OR / NOT / BETWEEN / IN / IS / LIKE / ESCAPE / NULL

AND "AND" = 'and'i End
OR "OR" = 'or'i End
NOT "NOT" = 'not'i End
BETWEEN "BETWEEN" = 'between'i End
IN "IN" = 'in'i End
IS "IS" = 'is'i End
LIKE "LIKE" = 'like'i End
ESCAPE "ESCAPE" = 'escape'i End
NULL "NULL" = 'null'i End

End = ![A-Za-z0-9_$] _

_ "a space" = [ \t\r\n\u00a0]*
