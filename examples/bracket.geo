// An L-shaped bracket, in metres. Mesh it with: gmsh -2 bracket.geo
// Second-order nodes let jaxpde read the fillet and the hole as true arcs.
Mesh.ElementOrder = 2;
Mesh.MeshSizeMax = 0.008;
Mesh.MinimumCircleNodes = 16;

length = 0.08;  height = 0.06;  width = 0.02;  fillet = 0.008;  hole = 0.004;

Point(1) = {0, 0, 0};
Point(2) = {length, 0, 0};
Point(3) = {length, width, 0};
Point(4) = {width + fillet, width, 0};
Point(5) = {width + fillet, width + fillet, 0};
Point(6) = {width, width + fillet, 0};
Point(7) = {width, height, 0};
Point(8) = {0, height, 0};
Line(1) = {1, 2};  Line(2) = {2, 3};  Line(3) = {3, 4};  Circle(4) = {4, 5, 6};
Line(5) = {6, 7};  Line(6) = {7, 8};  Line(7) = {8, 1};

Point(9) = {0.06, width / 2, 0};
Point(10) = {0.06 + hole, width / 2, 0};
Point(11) = {0.06 - hole, width / 2, 0};
Circle(8) = {10, 9, 11};  Circle(9) = {11, 9, 10};

Curve Loop(1) = {1:7};
Curve Loop(2) = {8, 9};
Plane Surface(1) = {1, 2};

Physical Curve("clamp") = {6};
Physical Curve("load") = {2};
Physical Curve("fillet") = {4};
Physical Curve("hole") = {8, 9};
Physical Curve("free") = {1, 3, 5, 7};
Physical Surface("steel") = {1};
