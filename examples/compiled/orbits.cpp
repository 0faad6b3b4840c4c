// A star and its planets, by leapfrog steps: orbits [PLANETS [STEPS]].
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#ifndef REAL
#define REAL double
#endif

template <typename T> struct Vector {
    T x, y;
    Vector operator+(Vector other) const { return {x + other.x, y + other.y}; }
    Vector operator*(T factor) const { return {x * factor, y * factor}; }
    T squared() const { return x * x + y * y; }
};

struct Planet {
    Vector<REAL> place, velocity;

    void advance(REAL dt) {
        REAL distance = std::sqrt(place.squared());
        if (distance == 0)
            throw std::runtime_error("A planet has met the star.");
        velocity = velocity + place * (-dt / (distance * distance * distance));
        place = place + velocity * dt;
    }
    REAL energy() const { return velocity.squared() / 2 - 1 / std::sqrt(place.squared()); }
};

int main(int argc, char **argv) {
    int count = argc > 1 ? std::stoi(argv[1]) : 8, steps = argc > 2 ? std::stoi(argv[2]) : 1000;
    auto start = std::chrono::steady_clock::now();
    std::vector<Planet> planets;
    for (int number = 1; number <= count; number++) {
        REAL radius = 1 + REAL(number) / count;
        planets.push_back({{radius, 0}, {0, 1 / std::sqrt(radius)}});
    }
    for (int step = 0; step < steps; step++)
        for (Planet &planet : planets)
            planet.advance(0.01);
    auto add = [](REAL total, const Planet &planet) { return total + planet.energy(); };
    REAL energy = std::accumulate(planets.begin(), planets.end(), REAL(0), add);
    std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::cout << std::setprecision(17) << "energy " << energy << "\nx " << planets[0].place.x << "\n";
    std::cerr << "It took " << 1000 * taken.count() << " ms.\n";
}
