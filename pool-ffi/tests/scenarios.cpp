// Plays tests/scenarios/*.txt, through the C API and then through the C++ wrapper.
#include "faces.hpp"

#include <algorithm>
#include <fstream>
#include <future>
#include <glob.h>
#include <sstream>

using Words = std::deque<std::string>;

static Words split(const std::string &text, char separator) {
    Words words;
    std::istringstream stream(text);
    for (std::string word; std::getline(stream, word, separator);) {
        if (!word.empty()) words.push_back(word);
    }
    return words;
}

/// One step: a verb, plain words, and pairs. A pair's key keeps the `<` or `>` of a comparison.
class Step {
public:
    Step(const std::string &title, const std::string &line) : text(title + ": " + line) {
        for (const auto &word : split(line, ' ')) {
            const auto equals = word.find('=');
            if (equals == std::string::npos) {
                words.push_back(word);
            } else {
                pairs[word.substr(0, equals)] = word.substr(equals + 1);
            }
        }
    }

    std::string word() {
        require(!words.empty(), "a word is missing");
        std::string first = words.front();
        words.pop_front();
        return first;
    }

    std::optional<std::string> take(const std::string &key) {
        auto pair = pairs.extract(key);
        return pair ? std::optional(pair.mapped()) : std::nullopt;
    }

    void require(bool holds, const std::string &got) const {
        check_at(__FILE__, __LINE__, holds, text.c_str(), got.c_str());
    }

    std::string text;
    Words words;
    Pairs pairs;
};

class Scenario {
public:
    Scenario(const std::string &title, bool through_cpp)
        : title_((through_cpp ? "C++ " : "C ") + title), through_cpp_(through_cpp) {}

    void play_line(const std::string &line) {
        Words words = split(line, ' ');
        if (words.front() != "repeat") {
            for (const auto &text : split(line, ';')) play(Step(title_, text));
            return;
        }
        const std::string rest = line.substr(line.find(words[1]) + words[1].size());
        for (int round = 1; round <= std::stoi(words[1]); round++) {
            std::string steps;
            for (const char c : rest) steps += c == '$' ? std::to_string(round) : std::string(1, c);
            play_line(steps);
        }
    }

    void check_whole() {
        script_->lift(true);
        for (auto &release : releases_) release.get();
        for (auto &[name, close] : closes_) {
            if (close.valid()) close.get();
        }
        AWAIT(release_all_that_have_ended());
        play_line("await in_use=0 waiting=0 stuck=0");
        std::vector<Outcome> all(was_closed_ ? 0 : face_->stats().max_size);
        for (auto &one : all) AWAIT((one = acquire({})).status != MILLPOND_UNAVAILABLE);
        for (auto &one : all) end(one, false);
        CHECK(face_->close(10000) == 0 && script_->counter("live") == 0);
    }

private:
    struct Caller {
        std::future<Outcome> pending;
        Outcome outcome;
    };

    Outcome held(Outcome outcome) {
        if (outcome.status == MILLPOND_OK) script_->hold(outcome.resource);
        return outcome;
    }

    Outcome acquire(millpond::Acquire options) { return held(face_->acquire(options)); }

    void end(Outcome &outcome, bool discard) {
        const long resource = std::exchange(outcome.resource, 0);
        if (resource != 0) script_->let_go(resource);
        CHECK(outcome.end && outcome.end(discard) == (resource != 0));
    }

    static bool has_ended(Caller &caller) {
        if (!caller.pending.valid()) return true;
        if (caller.pending.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
            return false;
        caller.outcome = caller.pending.get();
        return true;
    }

    bool release_all_that_have_ended() {
        bool all = true;
        for (auto &[name, caller] : callers_) {
            all &= has_ended(caller);
            if (caller.outcome.resource != 0) end(caller.outcome, false);
        }
        return all;
    }

    Outcome &outcome_of(const std::string &name) {
        AWAIT(has_ended(callers_.at(name)));
        return callers_.at(name).outcome;
    }

    void start(const std::string &name, Step &step) {
        millpond::Acquire options;
        if (auto ms = step.take("timeout_ms")) options.timeout_ms = std::stol(*ms);
        if (auto priority = step.take("priority")) options.priority = std::stoi(*priority);
        callers_[name].pending = std::async(std::launch::async, &Scenario::acquire, this, options);
    }

    static void expect(const Outcome &outcome, const std::string &kind, Step &step) {
        const std::map<std::string, millpond_status> statuses = {
            {"ok", MILLPOND_OK},
            {"none", MILLPOND_NOT_READY},
            {"timeout", MILLPOND_ACQUIRE_TIMEOUT},
            {"queue_full", MILLPOND_QUEUE_FULL},
            {"unavailable", MILLPOND_UNAVAILABLE},
            {"closed", MILLPOND_POOL_CLOSED}};
        const std::string got = std::to_string(outcome.resource) + " " + outcome.message;
        step.require(outcome.status == statuses.at(kind), got);
        if (auto n = step.take("resource")) step.require(outcome.resource == std::stol(*n), got);
        if (auto n = step.take("above")) step.require(outcome.resource > std::stol(*n), got);
        for (const auto &[key, text] : Pairs{{"says", outcome.message}, {"cause", outcome.cause}}) {
            std::string part = step.take(key).value_or("");
            std::replace(part.begin(), part.end(), '+', ' ');
            step.require(text.find(part) != std::string::npos, got);
        }
    }

    long counter(const std::string &name) {
#define STAT(field)                                                                                \
    { #field, &millpond_stats::field }
        static const std::map<std::string, uint64_t millpond_stats::*> fields = {
            STAT(size),     STAT(idle),    STAT(in_use),          STAT(creating),  STAT(waiting),
            STAT(stuck),    STAT(waited),  STAT(breaker_open),    STAT(min_size),  STAT(max_size),
            STAT(acquired), STAT(created), STAT(create_failures), STAT(destroyed), STAT(timeouts),
            STAT(leaks)};
        const auto field = fields.find(name);
        if (field == fields.end()) return script_->counter(name);
        return static_cast<long>(face_->stats().*field->second);
    }

    /// The comparisons that do not hold, with their actual values.
    std::string unmet(const Pairs &pairs) {
        std::string wrong;
        for (const auto &[key, value] : pairs) {
            const long actual = counter(key.substr(0, key.find_first_of("<>")));
            const long bound = std::stol(value);
            const bool holds = key.back() == '<'   ? actual <= bound
                               : key.back() == '>' ? actual >= bound
                                                   : actual == bound;
            if (!holds) wrong += key + " " + std::to_string(actual) + " ";
        }
        return wrong;
    }

    bool play_caller(const std::string &verb, Step &step) {
        if (verb == "start" || verb == "got" || verb == "acquire") {
            const std::string name = step.word();
            if (verb != "got") start(name, step);
            if (verb != "start") expect(outcome_of(name), "ok", step);
        } else if (verb == "failed") {
            const Outcome &outcome = outcome_of(step.word());
            expect(outcome, step.word(), step);
        } else if (verb == "try") {
            const bool none = step.pairs.at("resource") == "none" && step.take("resource");
            expect(callers_[step.word()].outcome = held(face_->try_acquire()), none ? "none" : "ok",
                   step);
        } else if (verb == "release" || verb == "discard") {
            end(outcome_of(step.word()), verb == "discard");
        } else if (verb == "start_release") {
            auto outcome = std::ref(outcome_of(step.word()));
            releases_.push_back(
                std::async(std::launch::async, &Scenario::end, this, outcome, false));
        } else if (verb == "scope") {
            const std::map<std::string, millpond_ending> endings = {
                {"clean", MILLPOND_END_CLEAN},
                {"error", MILLPOND_END_ERROR},
                {"interrupted", MILLPOND_END_INTERRUPTED}};
            expect({MILLPOND_OK, "", "", face_->scope(endings.at(step.word()))}, "ok", step);
        } else {
            return false;
        }
        return true;
    }

    void play(Step step) {
        const std::string verb = step.word();
        if (verb == "hook") {
            const std::string hook = step.word();
            script_->set(hook, std::exchange(step.words, {}));
        } else if (verb == "pool") {
            const Pairs options = std::exchange(step.pairs, {});
            face_.reset(through_cpp_ ? static_cast<Face *>(new CppFace(script_, options))
                                     : new CFace(script_, options));
        } else if (verb == "open") {
            expect(face_->open(), step.word(), step);
        } else if (verb == "resize") {
            face_->resize(std::stol(step.word()));
        } else if (verb == "retire_all") {
            face_->retire_all();
        } else if (verb == "start_close") {
            const long ms = std::stol(step.take("timeout_ms").value());
            closes_[step.word()] = std::async(std::launch::async, &Face::close, face_.get(), ms);
            was_closed_ = true;
        } else if (verb == "closed") {
            const std::string outstanding = std::to_string(closes_.at(step.word()).get());
            step.require(outstanding == step.take("outstanding"), outstanding);
        } else if (verb == "check" || verb == "await") {
            const Pairs pairs = std::exchange(step.pairs, {});
            const double limit = now_ms() + (verb == "await" ? 10e3 : 0);
            for (std::string wrong; !(wrong = unmet(pairs)).empty(); sleep_ms(1)) {
                step.require(now_ms() < limit, wrong);
            }
        } else if (verb == "sleep") {
            sleep_ms(std::stol(step.word()));
        } else if (verb == "lift") {
            script_->lift();
        } else {
            step.require(play_caller(verb, step), "an unknown verb");
        }
        step.require(step.words.empty() && step.pairs.empty(), "an unknown word or key");
    }

    std::string title_;
    bool through_cpp_, was_closed_ = false;
    std::shared_ptr<Script> script_ = std::make_shared<Script>();
    std::unique_ptr<Face> face_;
    std::map<std::string, Caller> callers_;
    std::map<std::string, std::future<std::size_t>> closes_;
    std::vector<std::future<void>> releases_;
};

/// Returns how many scenarios it had.
static int play_file(const char *path, bool through_cpp) {
    std::ifstream file(path);
    std::optional<Scenario> scenario;
    int count = 0;
    for (std::string line; std::getline(file, line);) {
        if (line.empty() || line.front() == '#') continue;
        if (line.rfind("scenario ", 0) != 0) {
            scenario.value().play_line(line);
            continue;
        }
        if (scenario) scenario->check_whole();
        scenario.emplace(line, through_cpp);
        count++;
    }
    scenario.value().check_whole();
    return count;
}

int main() {
    glob_t files;
    CHECK(glob("tests/scenarios/*.txt", 0, nullptr, &files) == 0);
    for (const bool through_cpp : {false, true}) {
        // The files mostly sleep, so they are played side by side.
        std::vector<std::future<int>> counts(files.gl_pathc);
        for (std::size_t i = 0; i < counts.size(); i++) {
            counts[i] = std::async(std::launch::async, play_file, files.gl_pathv[i], through_cpp);
        }
        int total = 0;
        for (auto &count : counts) total += count.get();
        printf("%d scenarios through %s\n", total, through_cpp ? "C++" : "C");
    }
    globfree(&files);
}
