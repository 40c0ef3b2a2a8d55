// A C++ program with templates, lambdas and local classes. It is never run.
#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace
{
inline unsigned hash_text(const std::string &text)
{
	unsigned sum = 0;

	for (char letter : text)
		sum = sum * 31 + letter;
	return sum;
}
} // namespace

struct Visitor {
	virtual ~Visitor() = default;
	virtual void visit(const std::string &word) = 0;
};

static std::unique_ptr<Visitor> make_printer()
{
	class Printer : public Visitor
	{
		void visit(const std::string &word) override
		{
			std::cout << word << ' ' << hash_text(word) << '\n';
		}
	};
	return std::make_unique<Printer>();
}

std::vector<std::string> sort_words_unused(std::vector<std::string> words)
{
	std::stable_sort(words.begin(), words.end());
	return words;
}

std::function<bool(const std::string &, const std::string &)> order;

int main(int count, char **arguments)
{
	std::vector<std::string> words(arguments, arguments + count);
	std::map<std::string, unsigned> counts;
	auto add = [&](const std::string &word)
			   __attribute__((noinline)) { counts[word] += hash_text(word); };

	order = [&](const std::string &a, const std::string &b) {
		return hash_text(a) < hash_text(b);
	};
	std::sort(words.begin(), words.end(), order);
	std::for_each(words.begin(), words.end(), add);
	for (const auto &entry : counts)
		make_printer()->visit(entry.first);
}
